"""Puts files with different variables side by side."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from phaedra_data.description import Description
from phaedra_data.errors import DataError
from phaedra_data.names import listing
from phaedra_data.part_reader import SEPARATELY, Joined, Read


@dataclass
class _SideBySide:
    """Each channel's reader, with the trajectories and frames it has. One of either is repeated."""

    readers: dict[str, tuple[Read, bool, bool]]

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        reader, has_samples, has_frames = self.readers[name]
        return reader(trajectory * has_samples, frame * has_frames, name)


def merge(stacks: list[Joined]) -> Joined:
    """Other variables of the same trajectories. Those of one sample or one frame apply to all."""
    if len(stacks) == 1:
        return stacks[0]
    lead = max(
        (stack.description for stack in stacks), key=lambda d: (sum(d.lengths), len(d.variables))
    )
    merged = replace(lead, variables={}, channels=(), grid=stacks[0].description.grid)
    readers: dict[str, tuple[Read, bool, bool]] = {}
    coordinates = lead.coordinates.drop_dims(lead.grid.dims, errors="ignore")
    for stack in stacks:
        own = stack.description
        has_samples, has_frames = (
            len(own.lengths) > 1 or len(lead.lengths) == 1,
            max(own.lengths) > 1 or max(lead.lengths) == 1,
        )
        _check_mergeable(merged, own, has_samples, has_frames)
        names = dict(
            zip(
                own.grid.dims[:: -1 if merged.grid.orient(own.grid, SEPARATELY).swap else 1],
                merged.grid.dims,
                strict=True,
            )
        )
        names |= {own.time_dim: lead.time_dim} if own.time_dim and lead.time_dim else {}
        unused = {*own.samples, *(() if has_frames and lead.time_dim else (own.time_dim,))}
        variables = dict(merged.variables)
        for name, variable in own.variables.items():
            leading = (
                tuple(lead.samples) if has_samples and set(own.samples) & set(variable.dims) else ()
            )
            dims = (*leading, *(names.get(d, d) for d in variable.dims if d not in unused))
            variables[name] = replace(
                variable,
                dims=variable.dims
                if own.samples == lead.samples and set(dims) == set(variable.dims)
                else dims,
            )
        extra = own.coordinates.drop_dims(
            [*own.samples, own.time_dim, *(own.grid.dims if readers else ())], errors="ignore"
        )
        if clash := [
            d
            for d in extra.indexes
            if d in coordinates.indexes and not extra[d].variable.equals(coordinates[d].variable)
        ]:
            raise DataError(
                f"{own.origins[0]} has other {clash[0]} values than the files beside it. Choose "
                "common ones with --select, or read them separately."
            )
        coordinates = xr.merge(
            [coordinates, extra], compat="override", join="exact", combine_attrs="override"
        )
        parameters = {
            n: v if has_samples else v * len(lead.lengths) for n, v in own.parameters.items()
        }
        merged = replace(
            merged,
            variables=variables,
            channels=merged.channels + own.channels,
            parameters=parameters | dict(merged.parameters),
        )
        readers |= dict.fromkeys(own.channel_names, (stack.read, has_samples, has_frames))
    return Joined(replace(merged, coordinates=coordinates), _SideBySide(readers))


def _check_mergeable(
    merged: Description, own: Description, has_samples: bool, has_frames: bool
) -> None:
    where = f"{own.origins[0]} ({listing(own.channel_names, 6)})"
    if set(own.variables) & set(merged.variables):
        raise DataError(
            f"{where} shares only some channels with the files beside it "
            f"({listing(merged.channel_names, 6)}). Choose common ones with --variables or "
            "--select, or read the files separately."
        )
    count = len(own.lengths)
    if has_samples and count != len(merged.lengths):
        raise DataError(
            f"{where} has {count} trajectories, and the other variables {len(merged.lengths)}. "
            "Add the missing files, or if they are one variable, use --rename or --join samples."
        )
    for i in range(len(merged.lengths)) if has_frames else ():
        mine, theirs = own.times(i % count), merged.times(i)
        timed = own.time_coordinate is not None and merged.time_coordinate is not None
        if len(mine) != len(theirs) or (
            timed and abs(mine - theirs).max() > 0.01 * (merged.time_step or 0)
        ):
            raise DataError(
                f"{where} covers other times than {merged.origins[i]}. Add the missing files, or "
                "read them separately."
            )
