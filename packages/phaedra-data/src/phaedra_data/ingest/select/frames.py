"""Keeps some of a source's samples and frames: `select` on those axes, and `stride`."""

from dataclasses import dataclass, replace

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find
from phaedra_data.ingest.combine.file_reader import Joined, Read
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.select.positions import positions


@dataclass
class _Subset:
    read: Read
    trajectories: np.ndarray
    frames: np.ndarray

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        return self.read(int(self.trajectories[trajectory]), int(self.frames[frame]), name)


def subset(joined: Joined, options: ReadOptions) -> Joined:
    old = joined.description
    sizes = dict(old.samples) | ({old.time_dim: max(old.lengths)} if old.time_dim else {})
    kept = {dim: np.arange(size) for dim, size in sizes.items()}
    for typed, wanted in options.select.items():
        if dim := find(typed, sizes):
            kept[dim] = kept[dim][positions(old.coordinates, dim, wanted, sizes[dim])]
    if old.time_dim:
        kept[old.time_dim] = kept[old.time_dim][:: options.stride]
    elif options.stride > 1:
        raise DataError(
            "$stride keeps every n-th frame, but there is no time axis. Name it in $dims.",
            stride=...,
            dims=...,
        )
    if all(len(kept[dim]) == size for dim, size in sizes.items()):
        return joined
    frames = kept[old.time_dim] if old.time_dim else np.zeros(1, int)
    numbers = np.arange(len(old.lengths)).reshape(tuple(old.samples.values()))
    chosen = np.ravel(numbers[np.ix_(*(kept[dim] for dim in old.samples))])
    lengths = tuple(np.searchsorted(frames, [old.lengths[i] for i in chosen]).tolist())
    if 0 in lengths:
        origin = old.origins[chosen[lengths.index(0)]]
        raise DataError(f"$select leaves no frame of {origin}. Leave that file out.", select=...)
    coordinates = old.coordinates.isel(kept, missing_dims="ignore")
    if old.time_dim and old.time_coordinate is None:
        coordinates = coordinates.assign_coords({old.time_dim: frames})
    description = replace(
        old,
        samples={dim: len(kept[dim]) for dim in old.samples},
        lengths=lengths,
        origins=tuple(old.origins[i] for i in chosen),
        coordinates=coordinates,
        parameters={
            name: tuple(values[i] for i in chosen) for name, values in old.parameters.items()
        },
        own_splits=old.own_splits and tuple(old.own_splits[i] for i in chosen),
        regridding=old.regridding and old.regridding.of(chosen),
    )
    return Joined(description, _Subset(joined.read, chosen, frames))
