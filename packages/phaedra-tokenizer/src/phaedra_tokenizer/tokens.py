"""Tokens: streams of ids, and what decoding needs besides."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phaedra_tokenizer.codecs.stream import Grids as Grids
from phaedra_tokenizer.codecs.stream import Stream as Stream
from phaedra_tokenizer.errors import TokenizerError
from phaedra_tokenizer.grid import as_periodic
from phaedra_tokenizer.inference.preparation import (
    LAYOUTS,
    arithmetic_device,
    as_float64,
    as_tensor,
)


class PhaedraTokens:
    """Named streams of ids [..., h, w], and what decoding needs besides.

    Indexing, `len` and iteration go over the leading axes, and keep each field whole.

    Args:
        streams: Ids from 0, by stream name. `morphology` and `amplitude` are shortcuts.
        mean, std: The statistics that standardised the fields. They broadcast against the fields.
        periodic: One flag, or one for each axis of the grid. By default, what the ids of a store's
            window say, or else False.
        size: The grid's shape. By default, the token grid times the patch size.
        missing: True at the holes, which decode to NaN.
        dtype: The decoded fields' type.
        fingerprint: That of the tokenizer that made the ids. Any other refuses to decode them.
        clipped: How many patches lay beyond the amplitude's range. After `encode`, the attribute
            `clipped_by_field` counts them for each field.
        rank: The number of the grid's axes. By default that of `size` or `periodic`, or else the
            tokenizer's.
    """

    def __init__(
        self,
        streams: Mapping[str, Any] | None = None,
        *,
        morphology: Any = None,
        amplitude: Any = None,
        mean: Any = 0.0,
        std: Any = 1.0,
        periodic: bool | Sequence[bool] | None = None,
        size: Sequence[int] | None = None,
        missing: Any = None,
        dtype: torch.dtype = torch.float32,
        fingerprint: str | None = None,
        clipped: int = 0,
        rank: int | None = None,
    ) -> None:
        named = {"amplitude": amplitude, "morphology": morphology} | dict(streams or {})
        self.streams = {name: as_tensor(ids) for name, ids in named.items() if ids is not None}
        if periodic is None:
            carried = (getattr(ids, "periodic", None) for ids in named.values())
            periodic = next((flags for flags in carried if flags is not None), False)
        self.mean, self.std = as_float64(mean), as_float64(std)
        self.size = None if size is None else tuple(map(int, size))
        self.rank = rank or len(self.size or ()) or next(iter(np.shape(periodic)), None)
        if self.rank not in (None, *LAYOUTS) or (self.size and len(self.size) != self.rank):
            raise TokenizerError(
                f"size {size}, periodic {periodic!r} and rank {rank} describe no grid. Give each "
                "the same one to three axes."
            )
        self.periodic = as_periodic(periodic, self.rank or 2)
        self.missing = None if missing is None else as_tensor(missing).bool()
        self.dtype, self.fingerprint, self.clipped = dtype, fingerprint, clipped
        self.clipped_by_field: Tensor | None = None

    @property
    def morphology(self) -> Tensor:
        return self.streams["morphology"]

    @morphology.setter
    def morphology(self, ids: Any) -> None:
        self.streams["morphology"] = as_tensor(ids)

    @property
    def amplitude(self) -> Tensor:
        return self.streams["amplitude"]

    @amplitude.setter
    def amplitude(self, ids: Any) -> None:
        self.streams["amplitude"] = as_tensor(ids)

    @property
    def leading_shape(self) -> tuple[int, ...]:
        """The axes before the grid's."""
        return tuple(next(iter(self.streams.values())).shape[: -len(self.periodic)])

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.leading_shape:
            raise TypeError("These tokens are of a single field, which has no length.")
        return self.leading_shape[0]

    def __getitem__(self, index: Any) -> "PhaedraTokens":
        rank, index = len(self.periodic), index if isinstance(index, tuple) else (index,)

        def picked(x: Tensor) -> Tensor:
            grid = (1,) * (rank - x.ndim) + x.shape[-rank:]
            return x.expand(*self.leading_shape, *grid)[(*index, *[slice(None)] * rank)]

        part = copy.copy(self)
        try:
            part.streams = {name: picked(ids) for name, ids in self.streams.items()}
        except IndexError as error:
            raise IndexError(
                f"Tokens take indices for their leading axes {list(self.leading_shape)}, and not "
                f"for the grid's ({error})."
            ) from None
        part.mean, part.std = picked(self.mean), picked(self.std)
        part.missing = None if self.missing is None else picked(self.missing)
        if self.clipped_by_field is not None:
            part.clipped_by_field = self.clipped_by_field[index]
            part.clipped = int(part.clipped_by_field.sum())
        return part

    def to(self, device: torch.device | str | int) -> "PhaedraTokens":
        """A copy whose tensors are on `device`."""
        if isinstance(device, torch.dtype):
            raise TokenizerError(
                "Tokens move to a device. Set .dtype for the decoded fields' type."
            )
        moved, exact = copy.copy(self), arithmetic_device(torch.device(device))
        moved.streams = {name: ids.to(device) for name, ids in self.streams.items()}
        moved.mean, moved.std = self.mean.to(exact), self.std.to(exact)
        for name in ("missing", "clipped_by_field"):
            if (tensor := getattr(self, name)) is not None:
                setattr(moved, name, tensor.to(device))
        return moved

    def __repr__(self) -> str:
        parts = [f"{name}={list(ids.shape)}" for name, ids in self.streams.items()]
        parts += [f"size={self.size}"] * bool(self.size) + [f"periodic={self.periodic}"]
        for name, x in (("mean", self.mean), ("std", self.std)):
            parts.append(f"{name}={float(x):.4g}" if x.numel() == 1 else f"{name}={list(x.shape)}")
        if self.missing is not None:
            parts.append(f"missing={float(self.missing.float().mean()):.1%}")
        parts += [f"clipped={self.clipped}"] * bool(self.clipped)
        parts += [f"fingerprint={str(self.fingerprint)[:8]}"] * bool(self.fingerprint)
        return f"PhaedraTokens({', '.join(parts)})"


def id_type(size: int | None) -> torch.dtype:
    return torch.long if size else torch.float32


def checked_ids(
    tokens: PhaedraTokens, sizes: Mapping[str, int | None], rank: int = 2
) -> dict[str, Tensor]:
    """The streams as int64, after refusing anything that this vocabulary cannot have produced."""
    if set(tokens.streams) != set(sizes):
        raise TokenizerError(f"Expected the streams {list(sizes)}, got {list(tokens.streams)}.")
    checked = {}
    for name, size in sizes.items():
        if len(shape := tokens.streams[name].shape) < rank or 0 in shape[-rank:]:
            layout = LAYOUTS[rank].lower()
            raise TokenizerError(f"The {name} ids have the shape {list(shape)}. Pass {layout}.")
        if size is None:
            checked[name] = tokens.streams[name].float()
            continue
        if tokens.streams[name].is_floating_point() or tokens.streams[name].dtype == torch.bool:
            raise TokenizerError(f"The {name} ids are {tokens.streams[name].dtype}. Pass integers.")
        ids = checked[name] = tokens.streams[name].long()
        if (outside := (ids < 0) | (ids >= size)).any():
            raise TokenizerError(
                f"{name} id {int(ids[outside][0])} is outside 0 to {size - 1}. Check that the "
                "streams are not swapped, and that no vocabulary offset is left on the ids."
            )
    return checked
