"""Joins files: consecutive times into trajectories, and other runs as further samples."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core import times
from phaedra_data.core.axes import role_of
from phaedra_data.core.description import DECLARED_STATISTICS, OWN_TIMES, Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import listing
from phaedra_data.ingest.combine.file_reader import Joined, PartReader, Read
from phaedra_data.ingest.combine.side_by_side import merge
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.describe.prepare import snapshot_time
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


def join(parts: Sequence[Part], how: str) -> Joined:
    groups: dict[frozenset[str], list[Part]] = defaultdict(list)
    for part in parts:
        groups[frozenset(part.description.channel_names)].append(part)
    first, cache = parts[0].description, BlockCache()
    tiles = how != "time" and _are_tiles(parts)
    stacks: list[Joined] = []
    for group in groups.values():
        _reconcile_attributes(group)
        if how == "auto":
            _check_one_level(group)
        if tiles:
            group = [_as_tile(part) for part in group]
            first = group[0].description if not stacks else first
        chains = [[part] for part in group] if tiles or how == "samples" else _chains(group, how)
        stacks.append(_stack([_chain(chain, first, cache) for chain in chains]))
    return merge(stacks)


def _reconcile_attributes(parts: list[Part]) -> None:
    """The first file's attributes describe the whole, so they must hold for the others too."""
    first = parts[0].description
    for part, (name, variable) in product(parts, first.variables.items()):
        attrs = part.description.variables.get(name, variable).attrs
        ours, theirs = (str(a.get("units", "")) for a in (variable.attrs, attrs))
        if ours and theirs and _unit_letters(ours) != _unit_letters(theirs):
            raise DataError(
                f"{name} is in {theirs} in {part.contents.origin}, but in {ours} in "
                f"{first.origins[0]}. Convert one, or read them separately."
            )
        for key in DECLARED_STATISTICS:
            if attrs.get(key) != variable.attrs.get(key):
                variable.attrs.pop(key, None)


def _check_one_level(parts: list[Part]) -> None:
    """Files of one level each would pass for samples, and share their statistics."""
    first = parts[0].description.coordinates
    levels = (
        n
        for n in first.coords
        if first[n].ndim == 0 and role_of(first, n) in ("channel", "level", "depth")
    )
    for name, part in product(levels, parts):
        own = part.description.coordinates.variables.get(name)
        if own is not None and not own.equals(first.variables[name]):
            raise DataError(
                f"{parts[0].contents.origin} and {part.contents.origin} are at different {name} "
                f"values. Combine them along a {name} axis, read them separately, or pass $join.",
                join="samples",
            )


def _unit_letters(units: str) -> str:
    """The same for m/s, m s-1 and m s**-1."""
    return re.sub(r"[^a-z]", "", units.lower())


def _are_tiles(parts: Sequence[Part]) -> bool:
    places = {part.description.grid for part in parts}
    return all(part.contents.tile for part in parts) and len(places) > 1


def _as_tile(part: Part) -> Part:
    """Keeps the tile's place as coordinates of the sample, and leaves its grid without any."""
    old = part.description
    names = {dim: f"tile_{dim}" for dim in old.grid.dims if dim in old.coordinates.coords}
    coordinates = old.coordinates.drop_indexes(list(names)).rename_vars(names)
    grid = replace(
        old.grid, axes=tuple(replace(a, values=None, degrees=False) for a in old.grid.axes)
    )
    return Part(part.contents, replace(old, grid=grid, coordinates=coordinates))


def _span(part: Part) -> tuple[float, float] | None:
    if part.description.time_dim:
        known = part.description.times(0)
        return (known.min(), known.max()) if part.description.time_coordinate is not None else None
    if (found := snapshot_time(part.contents)) is None or found[1].dtype.kind in "US":
        return None
    moment = float(times.as_numbers(found[1].values, found[1].attrs.get("units")))
    return moment, moment


def _in_time_order(parts: list[Part]) -> list[Part] | None:
    """None unless the parts are one series. A restart may repeat the frame that it starts from."""
    spans = [span for part in parts if (span := _span(part))]
    first = parts[0].description
    alike = all(
        (p.description.samples, p.description.parameters) == (first.samples, first.parameters)
        for p in parts
    )
    if len(spans) < len(parts) or not alike:
        return None
    order = sorted(range(len(parts)), key=spans.__getitem__)
    follows = all(spans[a][1] <= spans[b][0] and spans[a] != spans[b] for a, b in pairwise(order))
    return [parts[i] for i in order] if follows else None


def _chains(parts: list[Part], how: str) -> list[list[Part]]:
    """The parts of each trajectory: all of them, those of one folder, or one alone."""
    if len(parts) == 1:
        return [parts]
    if whole := _in_time_order(parts):
        return [whole]
    folders: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        folders[part.contents.folder].append(part)
    ordered = [_in_time_order(members) for members in folders.values()]
    if all(ordered) and any(len(members) > 1 for members in folders.values()):
        return [chain for chain in ordered if chain]
    if how != "time":
        return [[part] for part in parts]
    if any(part.description.samples != parts[0].description.samples for part in parts):
        raise DataError(
            "Files join in time only if all have the same samples. Use $join.", join="samples"
        )
    several_runs = len(folders) > 1 and all(len(members) > 1 for members in folders.values())
    return list(folders.values()) if several_runs else [parts]


def _concatenated(descriptions: Sequence[Description], dim: str) -> xr.Dataset:
    """Grid and level coordinates are the first's: the readers put every file in that order."""
    first = descriptions[0]
    shared = {*first.grid.dims, *(d for channel in first.channels for d in channel.index)}
    fixed = [
        name
        for name, array in first.coordinates.variables.items()
        if shared & set(array.dims) and dim not in array.dims and not str(name).startswith("tile_")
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
    readers = [PartReader(part, first, cache) for part in parts]
    if len(parts) == 1:
        return Joined(parts[0].description, readers[0])
    pieces = [_with_time_axis(part) for part in parts]
    lengths, dim = [piece.lengths[0] for piece in pieces], pieces[0].time_dim or "time"
    for i, piece in enumerate(pieces):
        if piece.time_dim != dim and piece.time_dim in piece.coordinates.sizes:
            pieces[i] = replace(piece, coordinates=piece.coordinates.rename({piece.time_dim: dim}))
    whole = (sum(lengths),) * len(pieces[0].lengths)
    description = replace(pieces[0], lengths=whole, coordinates=_concatenated(pieces, dim))
    return Joined(description, _InSequence(readers, [0, *accumulate(lengths)], in_time=True))


def _with_time_axis(part: Part) -> Description:
    old = part.description
    if old.time_dim:
        return old
    dim, moment = snapshot_time(part.contents) or ("time", None)
    coordinates = old.coordinates.drop_vars(dim, errors="ignore")
    if moment is not None:
        axis = xr.Variable(dim, moment.values[None], moment.attrs, moment.encoding)
        coordinates = coordinates.assign_coords({dim: axis})
    return replace(old, time_dim=dim, coordinates=coordinates).with_axis(dim, after=old.samples)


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
    own_axis = all(list(piece.samples) == [dim] for piece in pieces)
    shared_times = all(np.array_equal(piece.times(0), first.times(0)) for piece in pieces)
    dropped = [*(() if own_axis else axes), *(() if shared_times else {p.time_dim for p in pieces})]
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
    )
    reader = _InSequence([chain.read for chain in chains], [0, *accumulate(counts)], in_time=False)
    return Joined(description.with_axis(dim), reader)


def _time_table(pieces: list[Description], dim: str) -> xr.Variable:
    """Short trajectories repeat their last time."""
    longest, rows = max(piece.lengths[0] for piece in pieces), []
    for piece in pieces:
        known: Any = piece.time_coordinate
        rows += [known.values[np.minimum(np.arange(longest), known.size - 1)]] * len(piece.lengths)
    return xr.Variable((dim, pieces[0].time_dim), np.stack(rows), known.attrs)


def _stacked_parameters(pieces: list[Description]) -> dict[str, tuple[float, ...]]:
    names = {name: None for piece in pieces for name in piece.parameters}
    for piece in pieces:
        if lacking := [name for name in names if name not in piece.parameters]:
            raise DataError(
                f"{piece.origins[0]} lacks the parameter {listing(lacking)}. Add it there."
            )
    return {name: tuple(v for piece in pieces for v in piece.parameters[name]) for name in names}
