"""Describes one file's contents: its grid, channels, coordinates and parameters."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core import limits
from phaedra_data.core.attributes import netcdf_attributes, plain
from phaedra_data.core.axes import HORIZONTAL, VERTICAL, Role, Roles, is_longitude, spatial_dims
from phaedra_data.core.boundaries import stated_periodic
from phaedra_data.core.description import Channel, Description, Variable
from phaedra_data.core.errors import DataError, Remark
from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.names import find, listing
from phaedra_data.ingest.axes.roles import (
    COORDINATE_LIKE,
    Fields,
    axis_roles,
    choose_fields,
    leading_axes,
)
from phaedra_data.ingest.axes.staggered import on_cell_centres
from phaedra_data.ingest.axes.unnamed import is_unnamed
from phaedra_data.ingest.contents import Contents, scalar
from phaedra_data.ingest.describe.bounds import declared_bounds
from phaedra_data.ingest.formats.tree import LEFT_OUT
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.select.positions import positions

_LARGEST_KEPT_COORDINATE = 2**25
_FEWEST_LEVELS_OF_A_VOLUME = 4
_DIRECTIONS: dict[Role | None, str] = {"x": "x", "y": "y", "depth": "z", "level": "z"}


@dataclass(frozen=True)
class Part:
    """A file, or one of its numbered groups, with its description."""

    contents: Contents
    description: Description


def describe(contents: Contents, options: ReadOptions) -> tuple[Contents, Description | None]:
    """The contents with what was skipped and assumed, and a description unless no field is left."""
    contents = on_cell_centres(contents, options)
    dataset = contents.dataset
    if (mask := options.mask_variable) and (name := find(mask, map(str, dataset.coords))):
        dataset = dataset.reset_coords(name)
    # Space is selected first, since one row of a plane is a line.
    across = [dim for dim, role in axis_roles(dataset, options).items() if role in HORIZONTAL]
    dataset = _selected(dataset, across, options)
    roles = axis_roles(dataset, options)
    fields = choose_fields(dataset, roles, options)
    contents = contents.skipping(fields.skipped)
    if not fields.dims:
        return contents, None
    time_dim, sample_dims = leading_axes(dataset, fields, roles)
    other_clocks = {d for d in roles if roles[d] in ("time", "lead")} - {time_dim, *sample_dims}
    reason = "it is on another time axis; read it alone, with $variables"
    apart = {n: Remark(reason, variables=n) for n, d in fields.dims.items() if other_clocks & {*d}}
    fields = fields._replace(dims={n: dims for n, dims in fields.dims.items() if n not in apart})
    # Samples and times are selected once the files are joined.
    inner = {dim for dims in fields.dims.values() for dim in dims} - {time_dim, *sample_dims}
    levels = inner - set(fields.space)
    dataset = _selected(dataset, inner - set(across), options, numbered=levels)
    contents = _with_rank_hint(replace(contents, dataset=dataset).skipping(apart), fields, roles)
    samples = {dim: dataset.sizes[dim] for dim in sample_dims}
    count, length = math.prod(samples.values()), dataset.sizes[time_dim] if time_dim else 1
    if contents.mesh is None:
        _check_sizes(dataset, fields, count, length)
    wraps = {dim: _stated_periodic(dataset, dim, fields.space, contents) for dim in fields.space}
    return contents, Description(
        variables={name: _variable(dataset.variables[name]) for name in fields.dims},
        channels=tuple(c for n in fields.dims for c in _channels(dataset, n, levels, contents)),
        grid=Grid(tuple(_axis(dataset, dim, roles[dim], wraps[dim]) for dim in fields.space)),
        samples=samples,
        time_dim=time_dim,
        lengths=(length,) * count,
        origins=(contents.origin,) * count,
        coordinates=_coordinates(dataset, fields.dims, fields.space),
        parameters=_parameters(dataset, [*options.parameters, *contents.parameters], samples),
        boundaries={dim: "file" for dim in fields.space if wraps[dim] is not None},
    )


def _selected(
    dataset: xr.Dataset, dims: Collection[str], options: ReadOptions, numbered: Collection[str] = ()
) -> xr.Dataset:
    """The axes `numbered` keep their positions as labels, if they have no others."""
    for typed, wanted in options.select.items():
        if dim := find(typed, dims):
            if dim in numbered and dim not in dataset.coords:
                dataset = dataset.assign_coords({dim: np.arange(dataset.sizes[dim])})
            dataset = dataset.isel({dim: positions(dataset, dim, wanted)})
    return dataset


def _with_rank_hint(contents: Contents, fields: Fields, roles: Roles) -> Contents:
    for dims in fields.dims.values() if len(fields.space) == 2 else ():
        for dim in set(spatial_dims(dims, roles, 3)) - set(fields.space):
            deep = contents.dataset.sizes[dim] >= _FEWEST_LEVELS_OF_A_VOLUME
            if deep and roles[dim] in (*VERTICAL, *HORIZONTAL):
                note = f"Each {dim} is a channel. To read volumes instead, pass $rank."
                return contents.noted(Remark(note, rank=3))
    return contents


def _check_sizes(dataset: xr.Dataset, fields: Fields, count: int, length: int) -> None:
    if empty := [dim for dims in fields.dims.values() for dim in dims if dataset.sizes[dim] == 0]:
        raise DataError(f"Its axis {empty[0]} has length 0. Use a file that holds data.")
    sides = {dim: dataset.sizes[dim] for dim in fields.space}
    longest, points = max(sides, key=sides.__getitem__), math.prod(sides.values())
    part = {"select": {longest: "FIRST:LAST"}}
    if sides[longest] > (limit := limits.MAX_LINE if len(sides) == 1 else limits.MAX_SIDE):
        raise DataError(
            f"Its axis {longest} has {sides[longest]:,} points, and the limit is {limit:,}. "
            "Read a part of it, with $select.",
            **part,
        )
    if points > limits.MAX_FIELD_POINTS:
        raise DataError(
            f"A volume has {points:,} points, and the limit is {limits.MAX_FIELD_POINTS:,}. "
            "Read a part of it, with $select.",
            **part,
        )
    check_frame_count(count, count * length)


def check_frame_count(trajectories: int, frames: int) -> None:
    if trajectories > limits.MAX_TRAJECTORIES or frames > limits.MAX_FRAMES:
        raise DataError(
            f"There are {frames:,} frames in {trajectories:,} trajectories, and the limits are "
            f"{limits.MAX_FRAMES:,} and {limits.MAX_TRAJECTORIES:,}. Save the data in parts, and "
            "read fewer at once."
        )


def _axis(dataset: xr.Dataset, dim: str, role: Role | None, periodic: bool | None) -> Axis:
    values = _positions(dataset, dim)
    degrees = values is not None and is_longitude(dataset, dim)
    known = None if values is None else tuple(values.tolist())
    return Axis(dim, dataset.sizes[dim], _DIRECTIONS.get(role), bool(periodic), known, degrees)


def _positions(dataset: xr.Dataset, dim: str) -> np.ndarray | None:
    if dim not in dataset.coords or dataset[dim].dtype.kind not in "iuf":
        return None
    values = dataset[dim].values.astype(float)
    return values if np.isfinite(values).all() and len(np.unique(values)) == len(values) else None


def _stated_periodic(
    dataset: xr.Dataset, dim: str, space: Collection[str], contents: Contents
) -> bool | None:
    """By the layout, the longitudes or the attribute. None where none of them tells."""
    if contents.periodic is not None:
        return dim in contents.periodic
    around = {d: _positions(dataset, d) for d in space if is_longitude(dataset, d)}
    if (values := around.get(dim)) is not None and len(values) > 1:
        step = np.median(abs(np.diff(values)))
        return bool(abs(step * len(values) - 360) < step / 2)
    stated = stated_periodic(dataset.attrs, dim)
    # Beside longitudes there are latitudes and heights, which never wrap around.
    return bool(stated) if any(v is not None for v in around.values()) else stated


def _channels(
    dataset: xr.Dataset, name: str, levels: set[str], contents: Contents
) -> list[Channel]:
    dims = [str(dim) for dim in dataset.variables[name].dims if dim in levels]
    shape = [dataset.sizes[dim] for dim in dims]
    if math.prod(shape) > limits.MAX_CHANNELS:
        raise DataError(
            f"{name} has {math.prod(shape):,} channels along {listing(dims)}, and the limit is "
            f"{limits.MAX_CHANNELS:,}. Use $select, or $dims if that axis is samples or time.",
            select=...,
            dims=...,
        )
    labels = {dim: _labels(dataset, dim) for dim in dims}
    array, channels = dataset.variables[name], []
    non_negative = plain(array.attrs.get("valid_min")) == 0
    bounds = declared_bounds(array.attrs)
    for place in np.ndindex(*shape):
        index = dict(zip(dims, place, strict=True))
        parts = [
            labels[d][i] for d, i in index.items() if d in dataset.coords or dataset.sizes[d] > 1
        ]
        label = "@".join(parts if parts and contents.bare_labels else [name, *parts])
        channels.append(Channel(label, name, index, non_negative).within(*bounds))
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
            or COORDINATE_LIKE.fullmatch(str(name).lower())
        )
        and name not in fields
        and LEFT_OUT not in array.attrs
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
                f"{name} is not one number for each trajectory. Leave it out of $parameters.",
                parameters=...,
            )
        parameters[typed] = tuple(values.set_dims(samples).values.astype(float).ravel().tolist())
    return parameters
