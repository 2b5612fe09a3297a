"""Puts files with different variables side by side."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_data.core.description import Description, Variable
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import listing
from phaedra_data.core.regridding.points import Regridding
from phaedra_data.ingest.combine.file_reader import Joined, Read
from phaedra_data.ingest.formats.vtk import dump_number


@dataclass
class _Member:
    """Some of the variables. A single trajectory or a single frame of theirs stands for all."""

    description: Description
    read: Read
    varies_by_sample: bool
    varies_in_time: bool


@dataclass
class _SideBySide:
    members: dict[str, _Member]

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        member = self.members[name]
        return member.read(
            trajectory * member.varies_by_sample, frame * member.varies_in_time, name
        )


def merge(stacks: list[Joined]) -> Joined:
    """The grid is the first's, and the trajectories and times are those of the largest."""
    if len(stacks) == 1:
        return stacks[0]
    first, members = stacks[0].description, dict[str, _Member]()
    lead = max((stack.description for stack in stacks), key=lambda d: sum(d.lengths))
    off_grid = lead.coordinates.drop_dims(lead.grid.dims, errors="ignore")
    merged = replace(lead, variables={}, channels=(), grid=first.grid, coordinates=off_grid)
    for stack in stacks:
        added = stack.description
        by_sample = len(added.lengths) > 1 or len(lead.lengths) == 1
        # A numbered dump belongs to a series, even where the others of it are missing.
        is_dump = all(dump_number(Path(d.origins[0])) is not None for d in (added, lead))
        in_time = max(added.lengths) > 1 or max(lead.lengths) == 1 or is_dump
        member = _Member(added, stack.read, by_sample, in_time)
        _check_mergeable(merged, member)
        repeats = 1 if by_sample else len(lead.lengths)
        merged = replace(
            merged,
            variables={**merged.variables, **_variables(merged, member)},
            channels=merged.channels + added.channels,
            coordinates=_coordinates(merged, added, with_grid=added is first),
            parameters={n: v * repeats for n, v in added.parameters.items()}
            | dict(merged.parameters),
        )
        if merged.regridding and added.regridding:
            more = {name: each * repeats for name, each in added.regridding.points.items()}
            merged = replace(merged, regridding=Regridding({**merged.regridding.points, **more}))
        members |= dict.fromkeys(added.channel_names, member)
    return Joined(merged, _SideBySide(members))


def _variables(merged: Description, member: _Member) -> dict[str, Variable]:
    """The member's variables, on the merged axes."""
    added = member.description
    theirs = [added.grid.dims[i] for i in merged.grid.counterparts(added.grid)]
    space = zip(theirs, merged.grid.dims, strict=True)
    becomes: dict[str | None, tuple[str, ...]] = {old: (new,) for old, new in space}
    becomes[added.time_dim] = (
        (merged.time_dim,) if member.varies_in_time and merged.time_dim else ()
    )
    if added.samples != merged.samples:
        becomes |= dict.fromkeys(added.samples, ())
        if member.varies_by_sample and added.samples:
            becomes[next(iter(added.samples))] = tuple(merged.samples)
    return {
        name: replace(old, dims=tuple(new for dim in old.dims for new in becomes.get(dim, (dim,))))
        for name, old in added.variables.items()
    }


def _coordinates(merged: Description, added: Description, with_grid: bool) -> xr.Dataset:
    shared = [*added.samples, added.time_dim, *(() if with_grid else added.grid.dims)]
    known, extra = merged.coordinates, added.coordinates.drop_dims(shared, errors="ignore")
    for dim in set(extra.indexes) & set(known.indexes):
        if not extra.variables[dim].equals(known.variables[dim]):
            raise DataError(
                f"{added.origins[0]} has other {dim} values than the files beside it. Choose "
                "common ones with $select, or read them separately.",
                select=...,
            )
    # Of two with one name the first stays, such as the time axis beside a snapshot's own time.
    extra = extra.drop_vars([*known.variables, *known.sizes], errors="ignore")
    return xr.merge([known, extra], compat="override", join="exact", combine_attrs="override")


def _check_mergeable(merged: Description, member: _Member) -> None:
    added, count = member.description, len(member.description.lengths)
    where = f"{added.origins[0]} ({listing(added.channel_names, 6)})"
    if set(added.variables) & set(merged.variables):
        raise DataError(
            f"{where} shares only some channels with the files beside it "
            f"({listing(merged.channel_names, 6)}). Choose common ones with $variables or "
            "$select, or read the files separately.",
            variables=...,
            select=...,
        )
    if member.varies_by_sample and count != len(merged.lengths):
        raise DataError(
            f"{where} has {count} trajectories, and the other variables {len(merged.lengths)}. "
            "Add the missing files, or if they are one variable, use $rename or $join.",
            rename=...,
            join="samples",
        )
    timed = added.time_coordinate is not None and merged.time_coordinate is not None
    slack = 0.01 * (merged.time_step or 0) if timed else np.inf
    for i in range(len(merged.lengths) if member.varies_in_time else 0):
        mine, theirs = added.times(i % count), merged.times(i)
        if len(mine) != len(theirs) or abs(mine - theirs).max() > slack:
            raise DataError(
                f"{where} covers other times than {merged.origins[i]}: {len(mine)} frames against "
                f"{len(theirs)}. Add the missing files, leave it out with $variables, or read "
                "them separately.",
                variables=...,
            )
