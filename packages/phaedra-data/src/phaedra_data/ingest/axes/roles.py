"""Which of a file's arrays are fields, and which of their axes count frames and samples."""

import math
import re
from collections import Counter
from typing import NamedTuple

import xarray as xr

from phaedra_data.core.axes import (
    HORIZONTAL,
    Role,
    Roles,
    cell_axes,
    role_of,
    role_of_name,
    spatial_dims,
)
from phaedra_data.core.errors import DataError, Remark, RoutineRemark
from phaedra_data.core.grid import RANKS
from phaedra_data.core.places import LATITUDE_NAME, LONGITUDE_NAME, is_latitude
from phaedra_data.ingest.axes.unnamed import example_dims, is_unnamed
from phaedra_data.ingest.formats.tree import LEFT_OUT
from phaedra_data.ingest.options import ReadOptions

COORDINATE_LIKE = re.compile(
    rf"(?:.*[_/])?(?:bounds|bnds)(?:_.*)?|(?:.*/)?(?:{LATITUDE_NAME}|{LONGITUDE_NAME})"
)
NOT_ASKED_FOR = RoutineRemark("it is not among $variables", variables=...)


class Fields(NamedTuple):
    """The arrays on one grid with their axes, that grid's axes, and why the others are left."""

    dims: dict[str, tuple[str, ...]]
    space: tuple[str, ...]
    skipped: dict[str, str]


def axis_roles(dataset: xr.Dataset, options: ReadOptions) -> dict[str, Role | None]:
    """What the user calls an axis goes before what its coordinate says."""
    roles = {str(dim): role_of(dataset, dim) for dim in dataset.sizes}
    if options.rank == 1:
        # A line runs along its cells, unless another axis is plainly space.
        along: Role | None = None if set(roles.values()) & set(HORIZONTAL) else "space"
        roles |= {dim: along for dim, role in roles.items() if role == "cells"}
    else:
        roles |= dict.fromkeys(_mapped_axes(dataset, roles), "space")
    roles |= dict.fromkeys(cell_axes(dataset), "cells")
    for dim in roles:
        if dim.removesuffix("_axis") in options.dims:
            roles[dim] = role_of_name(dim) or roles[dim]
    if options.rank == 1 and max(dataset.sizes.values(), default=1) > 1:
        flat = (dim for dim, size in dataset.sizes.items() if size == 1)
        roles |= {str(d): "channel" for d in flat if roles[str(d)] in (*HORIZONTAL, "depth", None)}
    return roles


def _mapped_axes(dataset: xr.Dataset, roles: Roles) -> list[str]:
    """Those of a map of latitudes. A swath's scan lines each have a time, and are still space."""
    for name, variable in dataset.variables.items():
        dims = [str(dim) for dim, size in variable.sizes.items() if size > 1]
        if len(dims) == 2 and is_latitude(name, variable) and not is_unnamed(variable):
            unsure = [dim for dim in dims if roles[dim] not in HORIZONTAL]
            fields = (v for v in dataset.data_vars.values() if set(dims) <= set(v.dims))
            on_a_plane = any(sum(roles[str(d)] in ("x", "y") for d in v.dims) > 1 for v in fields)
            if not on_a_plane and all(roles[dim] in (None, "time") for dim in unsure):
                return unsure
    return []


def choose_fields(dataset: xr.Dataset, roles: Roles, options: ReadOptions) -> Fields:
    """The arrays on the grid that most of them share."""
    names = [str(name) for name in dataset.data_vars]
    asked = options.arrays_among(names)
    dims = {name: tuple(map(str, dataset.variables[name].dims)) for name in names}
    skipped: dict[str, str] = {}
    for name in names:
        if asked and name not in asked:
            skipped[name] = NOT_ASKED_FOR
        elif reason := _why_no_numbers(name, dataset.variables[name], name in asked):
            skipped[name] = reason
    grids = {
        name: () if is_unnamed(dataset[name].variable) else spatial_dims(axes, roles, options.rank)
        for name, axes in dims.items()
        if name not in skipped
    }
    shares = Counter(frozenset(grid) for grid in grids.values() if grid)
    space = max(
        grids.values(),
        key=lambda g: (shares[frozenset(g)], math.prod(map(dataset.sizes.__getitem__, g))),
        default=(),
    )
    for name, grid in grids.items():
        # Another array may settle which of this one's axes are space.
        others = {roles[dim] for dim in dims[name] if dim not in space}
        if space and set(space) <= set(dims[name]) and not others & {"x", "y"}:
            continue
        if not grid:
            skipped[name] = _why_no_field(dataset.variables[name], roles, options.rank)
        elif set(grid) != set(space):
            if name in asked:
                raise DataError(f"{name} is on {grid} and others on {space}. Read them separately.")
            reason = f"it is on another grid, {grid}; read it with $variables"
            skipped[name] = Remark(reason, variables=name)
    return Fields({name: dims[name] for name in names if name not in skipped}, space, skipped)


def _why_no_numbers(name: str, array: xr.Variable, asked: bool) -> str:
    if LEFT_OUT in array.attrs:
        return Remark(array.attrs[LEFT_OUT])
    kind = Remark if array.ndim > 1 else RoutineRemark
    if array.dtype.kind == "c":
        return Remark("it is complex; save its real and imaginary parts as two arrays")
    if array.dtype.kind not in "biuf":
        return kind("it does not hold plain numbers")
    if COORDINATE_LIKE.fullmatch(name.lower()) and not asked:
        return kind("it looks like a coordinate; name it in $variables to read it", variables=...)
    return ""


def _why_no_field(array: xr.Variable, roles: Roles, rank: int) -> str:
    dims = tuple(map(str, array.dims))
    if array.size == 1:
        return RoutineRemark("it is one number; $parameters can read it", parameters=...)
    if any(roles[dim] == "cells" for dim in dims):
        return Remark("it is an unstructured list of cells; interpolate it to a regular grid")
    if {"time"} <= {roles[dim] for dim in dims} <= {"time", "sample"}:
        return RoutineRemark("it is a series along time; train-ar $given takes it", given=...)
    sizes = ", ".join(f"{dim}={size}" for dim, size in array.sizes.items())
    kind = RoutineRemark if array.ndim == 1 or is_unnamed(array) else Remark
    for other in () if is_unnamed(array) else (2, 3, 1):
        if spatial_dims(dims, roles, other):
            return kind(f"it is a {RANKS[other]} ({sizes}); read it with $rank", rank=other)
    if array.ndim < rank or is_unnamed(array):
        hint = "; $rank reads a line" if array.ndim == 1 < rank and is_unnamed(array) else ""
        return kind(f"it has too few axes for a {RANKS[rank]}{hint}", rank=1)
    return kind(
        f"it is unclear which of its axes ({sizes}) are space; name them in order, as in $dims",
        dims=example_dims(array.ndim, rank),
    )


def leading_axes(dataset: xr.Dataset, fields: Fields, roles: Roles) -> tuple[str | None, list[str]]:
    """The time axis and the sample axes. Every other axis counts channels."""
    widest_first = sorted(fields.dims.values(), key=len, reverse=True)
    uses = Counter(dim for dims in widest_first for dim in dims if dim not in fields.space)
    clocks = [dim for dim in uses if roles[dim] in ("time", "lead")]
    # In a set of forecasts the lead time counts frames, and each start is a trajectory.
    time_dim = max(
        clocks, key=lambda d: (dataset.sizes[d] > 1, roles[d] == "lead", uses[d]), default=None
    )
    beside_time = {dim for dims in widest_first if time_dim in dims for dim in dims}

    def counts_samples(dim: str) -> bool:
        if dim in clocks:
            return dim != time_dim and dim in beside_time
        leads_every_field = all(dims[0] == dim for dims in widest_first)
        unlabelled = roles[dim] is None and dim not in dataset.coords and dataset.sizes[dim] > 1
        return roles[dim] == "sample" or (unlabelled and leads_every_field)

    return time_dim, [dim for dim in uses if counts_samples(dim)]
