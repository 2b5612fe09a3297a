"""Runs of a store's frames, as the items of a torch dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, overload

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.sampling.splits import Span
from phaedra_data.store.manifest import Row


class StoredIds(np.ndarray):
    """Ids that know their field's boundary, so that tokens built from them do too."""

    _boundary: tuple[tuple[bool, ...], tuple[int, ...]] = ((), ())

    @classmethod
    def of(cls, ids: np.ndarray, periodic: tuple[bool, ...]) -> "StoredIds":
        labelled = ids.view(cls)
        labelled._boundary = periodic, ids.shape[-len(periodic) :]
        return labelled

    def __array_finalize__(self, origin: Any) -> None:
        self._boundary = getattr(origin, "_boundary", self._boundary)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else super().__array_wrap__(array, context, False)

    def __reduce_ex__(self, protocol: Any) -> Any:
        plain = np.asarray(self)
        return (StoredIds.of, (plain, self.periodic)) if self.periodic else plain.__reduce__()

    @property
    def periodic(self) -> tuple[bool, ...] | None:
        """None for a crop, whose edges are not the field's."""
        flags, grid = self._boundary
        return flags if grid and self.shape[-len(grid) :] == grid else None


class Window(dict[str, Any]):
    """Each stream's ids [T, C, *grid], `trajectory`, `start`, `symmetry`, `time` and `parameters`.

    The parameters are float64 in the data's own units, in the description's order.
    """


class _Store(Protocol):
    path: Path
    description: Description

    def row(self, trajectory: int, frame: int, symmetry: int = 0) -> Row: ...


@dataclass(frozen=True)
class _Slice(Sequence[Span]):
    spans: Sequence[Span]
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Span:  # type: ignore[override]
        return self.spans[self.indices[index]]


class TokenWindows(Sequence[Window]):
    """A slice gives a shorter dataset, and reads nothing."""

    def __init__(self, store: _Store, spans: Sequence[Span]) -> None:
        self.store, self.spans = store, spans

    def __len__(self) -> int:
        return len(self.spans)

    def __repr__(self) -> str:
        frames = f" of {self.spans[0].stop - self.spans[0].start} frames" if self else ""
        return f"<{len(self):,} windows{frames} of {self.store.path}>"

    def rows(self, index: int) -> list[Row]:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no window {index} among {len(self):,}.")
        trajectory, start, stop, symmetry = self.spans[index]
        return [self.store.row(trajectory, frame, symmetry) for frame in range(start, stop)]

    @overload
    def __getitem__(self, index: int) -> Window: ...

    @overload
    def __getitem__(self, index: slice) -> "TokenWindows": ...

    def __getitem__(self, index: int | slice) -> "Window | TokenWindows":
        if isinstance(index, slice):
            return TokenWindows(self.store, _Slice(self.spans, range(len(self))[index]))
        rows, description = self.rows(index), self.store.description
        trajectory, start = rows[0].trajectory, rows[0].frame
        streams = {
            name: np.stack([row.streams[name] for row in rows], dtype=np.int64)
            for name in rows[0].streams
        }
        return Window(
            {name: StoredIds.of(ids, description.grid.periodic) for name, ids in streams.items()},
            trajectory=trajectory,
            start=start,
            symmetry=rows[0].symmetry,
            time=description.times(trajectory)[start : start + len(rows)].copy(),
            parameters=np.array([each[trajectory] for each in description.parameters.values()]),
        )
