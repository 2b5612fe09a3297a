"""Which of a file's arrays are fields, and which of their axes count frames and samples."""

import math
import re
from collections import Counter
from typing import Any

import xarray as xr

from phaedra_data.core.axes import Role, spatial_dims
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find
from phaedra_data.ingest.axes.unnamed import is_unnamed
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.options import ReadOptions

COORDINATE_LIKE = re.compile(
    r"(?:.*[_/])?(?:bounds|bnds)(?:_.*)?|(?:nav_|x)?(?:lat|lon|long)(?:itude)?"
)


def choose_fields(
    contents: Contents, roles: dict[str, Role | None], options: ReadOptions
) -> tuple[dict[str, tuple[str, ...]], tuple[str, ...]]:
    """The arrays on the grid that most of them share, with their axes; and that grid's axes."""
    dataset, grids = contents.dataset, {}
    if (mask := options.mask_variable) and (name := find(mask, map(str, dataset.coords))):
        dataset = contents.dataset = dataset.reset_coords(name)
    names = [str(name) for name in dataset.data_vars]
    asked = {find(typed.partition("@")[0], names) for typed in options.variables} - {None}
    for name in names:
        dims = tuple(map(str, dataset.variables[name].dims))
        if asked and name not in asked and not (mask and name == find(mask, names)):
            contents.skipped[name] = "it is not among --variables"
        elif reason := _why_no_field(name, dataset.variables[name], roles, name in asked):
            contents.skipped.setdefault(name, reason)
        else:
            grids[name] = spatial_dims(dims, roles)
    if not grids:
        return {}, ()
    shares = Counter(frozenset(dims) for dims in grids.values())
    space = max(
        grids.values(),
        key=lambda g: (shares[frozenset(g)], math.prod(map(dataset.sizes.__getitem__, g))),
    )
    for name in (name for name, dims in grids.items() if set(dims) != set(space)):
        if name in asked:
            raise DataError(
                f"{name} is on {grids[name]} and others on {space}. Read them separately."
            )
        contents.skipped[name] = f"it is on another grid, {grids[name]}; read it with --variables"
    kept = (name for name, dims in grids.items() if set(dims) == set(space))
    return {name: tuple(map(str, dataset.variables[name].dims)) for name in kept}, space


def _why_no_field(name: str, array: xr.Variable, roles: dict[str, Role | None], asked: bool) -> str:
    dims = tuple(map(str, array.dims))
    if array.dtype.kind == "c":
        return "it is complex; save its real and imaginary parts as two arrays"
    if array.dtype.kind not in "biuf":
        return "it does not hold plain numbers"
    if COORDINATE_LIKE.fullmatch(name.lower()) and not asked:
        return "it looks like a coordinate; name it in --variables to read it"
    if any(roles[dim] == "cells" for dim in dims) and not spatial_dims(dims, roles):
        return "it is an unstructured list of cells; interpolate it to a regular grid"
    if array.ndim < 2 or is_unnamed(array):
        return "it has fewer than two axes" + (
            "; --parameters can read it" if array.size == 1 else ""
        )
    if not spatial_dims(dims, roles):
        sizes = ", ".join(f"{dim}={size}" for dim, size in array.sizes.items())
        return f"two of its axes ({sizes}) must be space; if they are, name them x and y in --dims"
    return ""


def leading_axes(
    dataset: xr.Dataset, fields: dict[str, tuple[str, ...]], space: tuple[str, ...], roles: Any
) -> tuple[str | None, list[str]]:
    """The time axis and the sample axes. Every other axis counts channels."""
    widest_first = sorted(fields.values(), key=len, reverse=True)
    uses = Counter(dim for dims in widest_first for dim in dims if dim not in space)
    clocks = [dim for dim in uses if roles[dim] in ("time", "lead")]
    # In a set of forecasts the lead time counts frames, and each start is a trajectory.
    time_dim = max(
        clocks, key=lambda d: (dataset.sizes[d] > 1, roles[d] == "lead", uses[d]), default=None
    )
    beside_time = {dim for dims in fields.values() if time_dim in dims for dim in dims}

    def counts_samples(dim: str) -> bool:
        if dim in clocks:
            return dim != time_dim and dim in beside_time
        leads_every_field = all(dims[0] == dim for dims in fields.values())
        unlabelled = roles[dim] is None and dim not in dataset.coords and dataset.sizes[dim] > 1
        return roles[dim] == "sample" or (unlabelled and leads_every_field)

    return time_dim, [dim for dim in uses if counts_samples(dim)]
