"""Sources as torch datasets, and as `datasets` objects."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import Dataset

from phaedra_data.core.errors import DataError
from phaedra_data.core.source import Source
from phaedra_data.sampling.splits import SPLITS, SplitLike, Windows, split_source
from phaedra_data.statistics.measured import measure_statistics

if TYPE_CHECKING:
    import datasets

# Sources up to this size are kept in memory once crops are taken from them.
CACHED_BYTES = 2**31


class _SplitOfSource(Dataset[dict[str, Any]]):
    """Every split uses the training statistics, which are measured unless the source has some."""

    def __init__(self, source: Source, frames: int, split: str, shares: SplitLike) -> None:
        if split not in SPLITS:
            raise DataError(f"Unknown split {split!r}. Use one of: {', '.join(SPLITS)}.")
        splits = split_source(source.description, shares)
        if not source.description.statistics:
            source = source.with_statistics(measure_statistics(source, splits["train"]))
        self.source, self.windows = source, Windows(source.description, splits[split], frames)

    def _standardised(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        mean, std = self.source.description.statistics[name]
        field = self.source.field(trajectory, frame, name).astype(float)
        return ((field - mean) / (std or 1.0)).astype(np.float32)

    def __len__(self) -> int:
        return len(self.windows)

    def to_datasets(self) -> "datasets.IterableDataset":
        """The same samples as a streaming `datasets` object, which can shuffle and shard them."""
        import datasets

        count = max(1, min(len(self), 64))
        shards = [range(len(self) * i // count, len(self) * (i + 1) // count) for i in range(count)]
        first = self[0]
        shape = tuple(first["fields"].shape)
        if len(shape) == 1:
            array = datasets.List(datasets.Value("float32"), length=shape[0])
        else:
            array = getattr(datasets, f"Array{len(shape)}D")(shape, "float32")
        others = datasets.Dataset.from_list([first | {"fields": 0}]).features
        features = datasets.Features(others | {"fields": array})
        stream = datasets.IterableDataset.from_generator(_Rows(self), features, {"shards": shards})
        return stream.with_format("numpy")


class _Rows:
    def __init__(self, samples: _SplitOfSource) -> None:
        self.samples = samples

    def __call__(self, shards: Sequence[range]) -> Iterator[dict[str, Any]]:
        for index in (index for shard in shards for index in shard):
            yield {
                k: v.numpy() if isinstance(v, torch.Tensor) else v
                for k, v in self.samples[index].items()
            }


class ChannelDataset(_SplitOfSource):
    """Single channels, for a tokenizer: `{"fields": [*grid], "channel": name}`, standardised."""

    def __init__(self, source: Source, split: str = "train", shares: SplitLike = None) -> None:
        super().__init__(source, 1, split, shares)
        self.names, grid = source.description.channel_names, source.description.grid
        self.size, self.periodic = grid.size, grid.periodic

    def __len__(self) -> int:
        return len(self.windows) * len(self.names)

    def _field(self, index: int) -> np.ndarray:
        window, channel = divmod(index, len(self.names))
        trajectory, frame, *_ = self.windows[window]
        return self._standardised(trajectory, frame, self.names[channel])

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {
            "fields": torch.from_numpy(self._field(index)),
            "channel": self.names[index % len(self.names)],
        }

    @cached_property
    def _in_memory(self) -> list[np.ndarray] | None:
        fits = 4 * len(self) * math.prod(self.size) <= CACHED_BYTES
        return [self._field(index) for index in range(len(self))] if fits else None

    def crop(
        self, index: int, rows: np.ndarray, columns: np.ndarray | None = None, *more: np.ndarray
    ) -> np.ndarray:
        """The points at these positions along the grid's first, second and third axis."""
        field = self._in_memory[index] if self._in_memory else self._field(index)
        return field[rows] if columns is None else field[np.ix_(rows, columns, *more)]


class WindowDataset(_SplitOfSource):
    """Runs of evenly spaced frames, for a surrogate: standardised `fields` [T, C, *grid]."""

    def __init__(
        self, source: Source, frames: int, split: str = "train", shares: SplitLike = None
    ) -> None:
        super().__init__(source, frames, split, shares)

    def __getitem__(self, index: int) -> dict[str, Any]:
        description, (trajectory, start, stop, _) = self.source.description, self.windows[index]
        names = description.channel_names
        fields = [
            [self._standardised(trajectory, t, name) for name in names] for t in range(start, stop)
        ]
        parameters = {name: values[trajectory] for name, values in description.parameters.items()}
        return {
            "fields": torch.from_numpy(np.array(fields)),
            "trajectory": trajectory,
            "start": start,
        } | ({"parameters": parameters} if parameters else {})
