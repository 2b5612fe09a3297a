"""Describes one file's contents: which arrays are fields, and what their axes mean."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.attributes import netcdf_attributes, plain
from phaedra_data.axes import Role, cell_axes, is_longitude, role_of, spatial_dims
from phaedra_data.contents import Contents, scalar
from phaedra_data.description import Channel, Description, Variable
from phaedra_data.errors import DataError
from phaedra_data.grid import MAX_SIDE, Axis, Grid
from phaedra_data.names import find, listing
from phaedra_data.naming import is_unnamed
from phaedra_data.options import ReadOptions
from phaedra_data.selection import positions

MAX_CHANNELS = 4096
_LARGEST_KEPT_COORDINATE = 2**25
_COORDINATE_LIKE = re.compile(
    r"(?:.*[_/])?(?:bounds|bnds)(?:_.*)?|(?:nav_|x)?(?:lat|lon|long)(?:itude)?"
)


@dataclass
class Part:
    contents: Contents
    description: Description


def describe(contents: Contents, options: ReadOptions) -> Part | None:
    """None for a file that holds no field, or none that was asked for."""
    dataset = contents.dataset
    roles = {str(dim): role_of(dataset, dim) for dim in dataset.sizes}
    roles |= dict.fromkeys(cell_axes(dataset), "cells")
    fields, space = _choose_fields(contents, roles, options)
    if not fields:
        return None
    time_dim, sample_dims = _leading_axes(dataset, fields, space, roles)
    for name in list(fields):
        if any(
            roles[d] in ("time", "lead") and d not in (time_dim, *sample_dims) for d in fields[name]
        ):
            contents.skipped[name] = "it is on another time axis; read it alone, with --variables"
            del fields[name]
    # Samples and times are selected once the files are joined.
    inner = {dim for dims in fields.values() for dim in dims} - {time_dim, *sample_dims}
    for typed, wanted in options.select.items():
        if dim := find(typed, inner):
            if dim not in dataset.coords and dim not in space:
                dataset = dataset.assign_coords({dim: np.arange(dataset.sizes[dim])})
            dataset = dataset.isel({dim: positions(dataset, dim, wanted)})
    first, second = (_axis(dataset, dim, roles[dim], contents) for dim in space)
    channels = [
        c for name in fields for c in _channels(dataset, name, inner - set(space), contents)
    ]
    samples = {dim: dataset.sizes[dim] for dim in sample_dims}
    count, length = math.prod(samples.values()), dataset.sizes[time_dim] if time_dim else 1
    if empty := [dim for dims in fields.values() for dim in dims if dataset.sizes[dim] == 0]:
        raise DataError(f"Its axis {empty[0]} has length 0. Use a file that holds data.")
    contents.dataset = dataset
    return Part(
        contents,
        Description(
            variables={name: _variable(dataset.variables[name]) for name in fields},
            channels=tuple(channels),
            grid=Grid((first, second)),
            samples=samples,
            time_dim=time_dim,
            lengths=(length,) * count,
            origins=(contents.origin,) * count,
            coordinates=_coordinates(dataset, fields, space),
            parameters=_parameters(dataset, [*options.parameters, *contents.parameters], samples),
            own_splits=(contents.split,) * count if contents.split else None,
        ),
    )


def _choose_fields(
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
    if _COORDINATE_LIKE.fullmatch(name.lower()) and not asked:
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


def _leading_axes(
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
        everywhere = uses[dim] == len(fields)
        return roles[dim] == "sample" or (
            roles[dim] is None
            and dim not in dataset.coords
            and everywhere
            and dataset.sizes[dim] > 1
            and all(dims[0] == dim for dims in fields.values())
        )

    return time_dim, [dim for dim in uses if counts_samples(dim)]


def _axis(dataset: xr.Dataset, dim: str, role: Role | None, contents: Contents) -> Axis:
    size = dataset.sizes[dim]
    if size > MAX_SIDE:
        raise DataError(
            f"Its axis {dim} has {size:,} points, and the limit is {MAX_SIDE:,}. "
            f"Read a part of it, with --select {dim}=FIRST:LAST."
        )
    numeric = dim in dataset.coords and dataset[dim].dtype.kind in "iuf"
    values = dataset[dim].values.astype(float) if numeric else None
    if values is not None and not (np.isfinite(values).all() and len(np.unique(values)) == size):
        values = None
    degrees = values is not None and is_longitude(dataset, dim)
    if contents.periodic is not None:
        periodic = dim in contents.periodic
    elif degrees and values is not None and size > 1:
        step = np.median(abs(np.diff(values)))
        periodic = bool(abs(step * size - 360) < step / 2)
    else:
        periodic = str(dataset.attrs.get("boundary")).lower() == "periodic"
    direction = role if role in ("x", "y") else None
    return Axis(
        dim, size, direction, periodic, None if values is None else tuple(values.tolist()), degrees
    )


def _channels(
    dataset: xr.Dataset, name: str, levels: set[str], contents: Contents
) -> list[Channel]:
    dims = [str(dim) for dim in dataset.variables[name].dims if dim in levels]
    shape = [dataset.sizes[dim] for dim in dims]
    if math.prod(shape) > MAX_CHANNELS:
        raise DataError(
            f"{name} has {math.prod(shape):,} channels along {listing(dims)}, and the limit is "
            f"{MAX_CHANNELS:,}. Use --select, or --dims if that axis is samples or time."
        )
    labels = {dim: _labels(dataset, dim) for dim in dims}
    array, channels = dataset.variables[name], []
    packed = {"scale_factor", "add_offset"} & set(array.encoding)
    non_negative = not packed and plain(array.attrs.get("valid_min")) == 0
    for place in np.ndindex(*shape):
        index = dict(zip(dims, place, strict=True))
        parts = [
            labels[d][i] for d, i in index.items() if d in dataset.coords or dataset.sizes[d] > 1
        ]
        label = "@".join(parts if parts and contents.bare_labels else [name, *parts])
        channels.append(Channel(label, name, index, non_negative))
    return channels


def _labels(dataset: xr.Dataset, dim: str) -> list[str]:
    values = dataset[dim].values
    labels = [f"{v:g}" if values.dtype.kind == "f" else str(plain(v)) for v in values]
    return labels if len(set(labels)) == len(labels) else [str(i) for i in range(len(labels))]


def _variable(array: xr.Variable) -> Variable:
    dtype = "float64" if array.dtype.itemsize > (4 if array.dtype.kind == "f" else 2) else "float32"
    return Variable(tuple(map(str, array.dims)), dtype, netcdf_attributes(array.attrs))


def _coordinates(dataset: xr.Dataset, fields: dict[str, tuple[str, ...]], space: Any) -> xr.Dataset:
    """The coordinates of the fields' axes, with their bounds and any scalars."""
    used = {dim for dims in fields.values() for dim in dims}
    bounds = {str(coordinate.attrs.get("bounds")) for coordinate in dataset.coords.values()}
    kept = [
        name
        for name, array in dataset.variables.items()
        if (set(array.dims) <= used or name in bounds)
        and (
            name in dataset.coords
            or not set(space) <= set(array.dims)
            or _COORDINATE_LIKE.fullmatch(str(name).lower())
        )
        and name not in fields
        and array.size <= _LARGEST_KEPT_COORDINATE
        and array.dtype.kind not in "cV"
        and (array.dtype.kind not in "OU" or name in dataset.coords)
    ]
    return dataset.drop_vars(set(dataset.variables) - set(kept)).compute()


def _parameters(
    dataset: xr.Dataset, names: list[str], samples: dict[str, int]
) -> dict[str, tuple[float, ...]]:
    parameters = {}
    for typed in names:
        name = find(typed, map(str, dataset.variables)) or find(typed, map(str, dataset.attrs))
        if name is None:
            continue
        number = scalar(dataset, name)
        values = dataset.variables.get(name) if number is None else xr.Variable((), number)
        if (
            values is not None
            and is_unnamed(values)
            and len(samples) == 1
            and values.size == max(samples.values())
        ):
            values = xr.Variable(list(samples), values.values.ravel())
        usable = (
            values is not None and values.dtype.kind in "biuf" and set(values.dims) <= set(samples)
        )
        if values is None or not usable or not np.isfinite(values.values).all():
            raise DataError(
                f"{name} is not one number for each trajectory. Leave it out of --parameters."
            )
        parameters[typed] = tuple(values.set_dims(samples).values.astype(float).ravel().tolist())
    return parameters
