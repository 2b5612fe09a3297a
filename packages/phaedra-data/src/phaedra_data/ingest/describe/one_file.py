"""Describes one file's contents: its grid, channels, coordinates and parameters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.attributes import netcdf_attributes, plain
from phaedra_data.core.axes import Role, cell_axes, is_longitude, role_of
from phaedra_data.core.description import Channel, Description, Variable
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import MAX_SIDE, Axis, Grid
from phaedra_data.core.names import find, listing
from phaedra_data.ingest.axes.roles import COORDINATE_LIKE, choose_fields, leading_axes
from phaedra_data.ingest.axes.unnamed import is_unnamed
from phaedra_data.ingest.contents import Contents, scalar
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.select.positions import positions

MAX_CHANNELS = 4096
_LARGEST_KEPT_COORDINATE = 2**25


@dataclass
class Part:
    contents: Contents
    description: Description


def describe(contents: Contents, options: ReadOptions) -> Part | None:
    """None for a file that holds no field, or none that was asked for."""
    dataset = contents.dataset
    roles = {str(dim): role_of(dataset, dim) for dim in dataset.sizes}
    roles |= dict.fromkeys(cell_axes(dataset), "cells")
    fields, space = choose_fields(contents, roles, options)
    if not fields:
        return None
    time_dim, sample_dims = leading_axes(dataset, fields, space, roles)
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
            or COORDINATE_LIKE.fullmatch(str(name).lower())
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
