"""A description's variables as an xarray dataset that makes fields only when they are indexed."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.backends.locks import SerializableLock
from xarray.core import indexing

from phaedra_data import Description
from phaedra_data.core.angles import Rejoined
from phaedra_data.core.description import Channel
from phaedra_data.export.own_points import Restored
from phaedra_data.export.writer import axis_sizes, with_parameters
from phaedra_stack.stores.channels import batch_shape

# Takes a channel or a mask and some (trajectory, frame), and gives their fields [T, *grid].
ReadFrames = Callable[[Channel, Sequence[tuple[int, int]]], np.ndarray]


def lazy_dataset(description: Description, read: ReadFrames) -> xr.Dataset:
    """What `write_netcdf` would write. As for a file, `load()` keeps the values."""
    step, restored = batch_shape(description)[1], Restored(description)
    rejoined, read = Rejoined(restored.description), partial(_read_restored, restored, read)
    description, read = rejoined.description, partial(_read_rejoined, rejoined, read)
    lock, variables = SerializableLock(), {}
    for name, variable in description.variables.items():
        array = _Fields(description, name, read, lock, step)
        attrs = dict(variable.attrs)
        if all(channel.non_negative for channel in array.channels.values()):
            attrs["valid_min"] = array.dtype.type(0)
        lazy: Any = indexing.LazilyIndexedArray(array)
        variables[name] = xr.Variable(variable.dims, indexing.CopyOnWriteArray(lazy), attrs)
    return with_parameters(description).assign(variables)


def _read_restored(
    restored: Restored, read: ReadFrames, channel: Channel, frames: Sequence[tuple[int, int]]
) -> np.ndarray:
    pairs = zip(frames, read(channel, frames), strict=True)
    return np.stack([restored.values(run, channel.name, field) for (run, _), field in pairs])


def _read_rejoined(
    rejoined: Rejoined, read: ReadFrames, channel: Channel, frames: Sequence[tuple[int, int]]
) -> np.ndarray:
    return rejoined.values(channel.name, lambda part: read(part, frames))


class _Fields(BackendArray):
    """One variable. It is NaN past the end of a trajectory that is shorter than the others."""

    def __init__(
        self, description: Description, name: str, read: ReadFrames, lock: Any, step: int
    ) -> None:
        variable, sizes = description.variables[name], axis_sizes(description)
        self.description, self.read, self.lock, self.dims = description, read, lock, variable.dims
        self.shape, self.dtype = tuple(sizes[dim] for dim in self.dims), np.dtype(variable.dtype)
        mine = [c for c in (*description.channels, *description.masks) if c.variable == name]
        self.step = step
        self.levels = list(mine[0].index)
        self.channels = {tuple(c.index[dim] for dim in self.levels): c for c in mine}

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._values)

    def _values(self, key: tuple[Any, ...]) -> np.ndarray:
        grid = [dim for dim in self.description.grid.dims if dim in self.dims]
        keys = dict(zip(self.dims, key, strict=True))
        picked = {
            d: np.atleast_1d(np.arange(n)[keys[d]])
            for d, n in zip(self.dims, self.shape, strict=True)
        }
        outer = [dim for dim in self.dims if dim not in grid]
        values = np.full([len(picked[dim]) for dim in (*outer, *grid)], np.nan, self.dtype)
        wanted = defaultdict(list)
        for slot in np.ndindex(*values.shape[: len(outer)]) if values.size else ():
            at = {dim: int(picked[dim][i]) for dim, i in zip(outer, slot, strict=True)}
            channel = self.channels.get(tuple(at.get(dim, 0) for dim in self.levels))
            if channel and (frame := self._frame(at)):
                wanted[channel.name].append((slot, frame, channel))
        for places in wanted.values():
            for first in range(0, len(places), self.step):
                slots, frames, channels = zip(*places[first : first + self.step], strict=True)
                # A store's cache is not for several threads, such as dask's.
                with self.lock:
                    fields = self.read(channels[0], frames)
                for axis, dim in enumerate(grid, 1):
                    if not np.array_equal(picked[dim], np.arange(fields.shape[axis])):
                        fields = fields.take(picked[dim], axis)
                for slot, field in zip(slots, fields, strict=True):
                    values[slot] = field
        values = values.transpose([[*outer, *grid].index(dim) for dim in self.dims])
        return values[tuple(0 if np.isscalar(one) else slice(None) for one in key)]

    def _frame(self, at: dict[str, int]) -> tuple[int, int] | None:
        """Along a sample axis that the variable lacks, any trajectory with that frame serves."""
        samples, frame = self.description.samples, at.get(self.description.time_dim or "", 0)
        choices = ([at[dim]] if dim in at else range(size) for dim, size in samples.items())
        for sample in itertools.product(*choices):
            trajectory = int(np.ravel_multi_index(sample, tuple(samples.values()))) if sample else 0
            if frame < self.description.lengths[trajectory]:
                return trajectory, frame
        return None
