"""Joins files: consecutive times into trajectories, and other runs as further samples."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core import times
from phaedra_data.core.description import FRAME_SPLITS, OWN_TIMES, Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import Orientation
from phaedra_data.core.names import listing
from phaedra_data.core.places import TILE
from phaedra_data.core.regridding.points import Regridding
from phaedra_data.ingest.combine import agreement
from phaedra_data.ingest.combine.dataset_splits import with_folder_splits
from phaedra_data.ingest.combine.epochs import with_one_epoch
from phaedra_data.ingest.combine.faces import on_common_centres
from phaedra_data.ingest.combine.file_reader import Joined, PartReader, Read
from phaedra_data.ingest.combine.series import trajectories
from phaedra_data.ingest.combine.side_by_side import merge
from phaedra_data.ingest.combine.tiles import are_swaths, are_tiles, as_tiles, follow_a_window
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.formats.block_cache import BlockCache


@dataclass
class _InSequence:
    """Readers that follow each other in time, or as samples. `starts` are their first indices."""

    readers: Sequence[Read]
    starts: list[int]
    in_time: bool

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        member = bisect_right(self.starts, frame if self.in_time else trajectory) - 1
        if self.in_time:
            return self.readers[member](trajectory, frame - self.starts[member], name)
        return self.readers[member](trajectory - self.starts[member], frame, name)


def join(
    parts: Sequence[Part], how: str, on_one_grid: Callable[[list[Part]], list[Part]]
) -> tuple[Joined, list[Part]]:
    """The whole, and the parts that it reads. The others only repeat frames."""
    tiles = how != "time" and (are_tiles(parts) or (how == "samples" and are_swaths(parts)))
    parts = with_one_epoch(as_tiles(parts) if tiles or follow_a_window(parts) else parts)
    agreement.check_one_projection(parts)
    parts = on_one_grid(on_common_centres(parts))
    groups: dict[frozenset[str], list[Part]] = defaultdict(list)
    for part in parts:
        groups[frozenset(part.description.channel_names)].append(part)
    cache, stacks, used = BlockCache(), [], []
    for group in groups.values():
        group = with_folder_splits(agreement.with_common_attributes(group))
        if how == "auto":
            agreement.check_one_level(group)
        chains = [[p] for p in group] if tiles or how == "samples" else trajectories(group, how)
        stacks.append(_stack([_chain(chain, parts[0].description, cache) for chain in chains]))
        used += [part for chain in chains for part in chain]
    return merge(stacks), used


def _concatenated(descriptions: Sequence[Description], dim: str) -> xr.Dataset:
    """Grid and level coordinates are the first's: the readers put every file in that order."""
    first = descriptions[0]
    shared = {*first.grid.dims, *(d for channel in first.channels for d in channel.index)}
    fixed = [
        name
        for name, array in first.coordinates.variables.items()
        if shared & set(array.dims) and dim not in array.dims and not str(name).startswith(TILE)
    ]
    common = set.intersection(*(set(d.coordinates.variables) for d in descriptions)) - set(fixed)
    pieces = [d.coordinates.drop_vars(set(d.coordinates.variables) - common) for d in descriptions]
    try:
        joined = (
            xr.concat(pieces, dim, "different", "different", "equals", join="exact")
            if common
            else pieces[0]
        )
    except ValueError as error:
        raise DataError(
            f"The files' coordinates disagree ({error}). Read them separately."
        ) from error
    joined = joined.assign({name: first.coordinates.variables[name] for name in fixed})
    return joined.set_coords([name for name in first.coordinates.coords if name in joined])


def _chain(parts: list[Part], first: Description, cache: BlockCache) -> Joined:
    agreement.check_fixed_points(parts)
    readers = [PartReader(part, first, cache) for part in parts]
    start, splits = parts[0].description, [part.contents.split for part in parts]
    if len(set(splits)) == 1 and splits[0]:
        start = replace(start, own_splits=(splits[0],) * len(start.lengths))
    if len(parts) == 1:
        return Joined(_on_grid(start, first), readers[0])
    pieces = [_on_time_axis(_on_grid(part.description, first), start) for part in parts]
    lengths, dim = [piece.lengths[0] for piece in pieces], start.time_dim or "time"
    coordinates = _concatenated(pieces, dim)
    if len(set(splits)) > 1 and all(splits):
        coordinates = coordinates.assign_coords(
            {FRAME_SPLITS: (dim, np.repeat(np.array(splits), lengths))}
        )
    start = _on_grid(start, first)
    whole = replace(start, lengths=(sum(lengths),) * len(start.lengths), coordinates=coordinates)
    return Joined(whole, _InSequence(readers, [0, *accumulate(lengths)], in_time=True))


def _on_grid(description: Description, first: Description) -> Description:
    """The readers give every field as the first file lays it out, which may not be the earliest."""
    if description.grid == first.grid and first.grid.orient(description.grid, "") == Orientation():
        return description
    theirs = [description.grid.dims[i] for i in first.grid.counterparts(description.grid)]
    becomes = dict(zip(theirs, first.grid.dims, strict=True))
    variables = {
        name: replace(variable, dims=tuple(becomes.get(dim, dim) for dim in variable.dims))
        for name, variable in description.variables.items()
    }
    space = set(first.grid.dims)
    known, maps = first.coordinates.variables, first.grid.places.names if first.grid.places else ()
    placed = {n: v for n, v in known.items() if v.dims and set(v.dims) <= space}
    placed |= {n: known[n].isel({d: 0 for d in known[n].dims if d not in space}) for n in maps}
    coordinates = description.coordinates.drop_dims(theirs, errors="ignore").assign_coords(placed)
    return replace(description, variables=variables, grid=first.grid, coordinates=coordinates)


def _on_time_axis(piece: Description, first: Description) -> Description:
    """With the name and the units that the first's time axis has."""
    coordinates, dim = piece.coordinates, first.time_dim
    if piece.time_dim != dim and piece.time_dim in coordinates.sizes:
        coordinates = coordinates.rename({piece.time_dim: dim})
    ours, theirs = first.time_coordinate, piece.time_coordinate
    if ours is None or theirs is None or dim not in coordinates.variables:
        return replace(piece, time_dim=dim, coordinates=coordinates)
    units = [str(axis.attrs.get("units", "")) for axis in (ours, theirs)]
    numbers = [axis.dtype.kind in "iuf" for axis in (ours, theirs)]
    epochs = {text.partition(" since ")[2] for text in units}
    calendars = {getattr(axis.values.flat[0], "calendar", None) for axis in (ours, theirs)}
    if numbers[0] != numbers[1] or len(epochs) > 1 or len(calendars) > 1:
        raise DataError(
            f"{first.origins[0]} and {piece.origins[0]} count time in different ways. Give them "
            "one calendar and the same units, or pass $join.",
            join="samples",
        )
    if all(numbers) and (scale := times.unit_seconds(units[1]) / times.unit_seconds(units[0])) != 1:
        coordinates = coordinates.assign_coords({dim: (dim, scale * theirs.values, ours.attrs)})
    return replace(piece, time_dim=dim, coordinates=coordinates)


def _stack(chains: list[Joined]) -> Joined:
    """Trajectories of any length, along the files' own sample axis if they have just one."""
    if len(chains) == 1:
        return chains[0]
    pieces = [chain.description for chain in chains]
    first, counts = pieces[0], [len(piece.lengths) for piece in pieces]
    if odd := next((p for p in pieces if (p.time_dim is None) != (first.time_dim is None)), None):
        raise DataError(
            f"Only one of {first.origins[0]} and {odd.origins[0]} has a time axis. Read them "
            "separately."
        )
    axes = {dim for piece in pieces for dim in piece.samples}
    dim = min(axes) if len(axes) == 1 else "sample"
    one_sample_axis = all(list(piece.samples) == [dim] for piece in pieces)
    shared_times = all(
        OWN_TIMES not in piece.coordinates and np.array_equal(piece.times(0), first.times(0))
        for piece in pieces
    )
    dropped = [
        *(() if one_sample_axis else axes),
        *(() if shared_times else {p.time_dim for p in pieces}),
    ]
    bare = [
        replace(p, coordinates=p.coordinates.drop_dims(dropped, errors="ignore")) for p in pieces
    ]
    coordinates = _concatenated(bare, dim)
    if not shared_times and all(piece.time_coordinate is not None for piece in pieces):
        coordinates = coordinates.assign_coords({OWN_TIMES: _time_table(pieces, dim)})
    variables = {
        name: replace(v, dims=tuple(d for d in v.dims if d not in axes or d == dim))
        for name, v in first.variables.items()
    }
    splits = [split for piece in pieces for split in piece.own_splits or ()]
    description = replace(
        first,
        variables=variables,
        samples={dim: sum(counts)},
        lengths=tuple(length for piece in pieces for length in piece.lengths),
        origins=tuple(origin for piece in pieces for origin in piece.origins),
        coordinates=coordinates,
        parameters=_stacked_parameters(pieces),
        own_splits=tuple(splits) if len(splits) == sum(counts) else None,
        regridding=first.regridding and _stacked_points(pieces),
    )
    reader = _InSequence([chain.read for chain in chains], [0, *accumulate(counts)], in_time=False)
    return Joined(description.with_axis(dim), reader)


def _time_table(pieces: list[Description], dim: str) -> xr.Variable:
    """Short trajectories repeat their last time."""
    longest, rows = max(piece.lengths[0] for piece in pieces), []
    for piece in pieces:
        known: Any = _on_time_axis(piece, pieces[0]).time_coordinate
        table = known.transpose(..., pieces[0].time_dim).values.reshape(-1, piece.lengths[0])
        table = table[:, np.minimum(np.arange(longest), piece.lengths[0] - 1)]
        rows += list(np.broadcast_to(table, (len(piece.lengths), longest)))
    return xr.Variable((dim, pieces[0].time_dim), np.stack(rows), known.attrs)


def _stacked_points(pieces: list[Description]) -> Regridding:
    places = [(piece, i) for piece in pieces for i in range(len(piece.lengths))]
    names = pieces[0].variables
    return Regridding({n: tuple(piece.own_points(n, i) for piece, i in places) for n in names})


def _stacked_parameters(pieces: list[Description]) -> dict[str, tuple[float, ...]]:
    names = {name: None for piece in pieces for name in piece.parameters}
    for piece in pieces:
        if lacking := [name for name in names if name not in piece.parameters]:
            raise DataError(
                f"{piece.origins[0]} lacks the parameter {listing(lacking)}. Add it there."
            )
    return {name: tuple(v for piece in pieces for v in piece.parameters[name]) for name in names}
