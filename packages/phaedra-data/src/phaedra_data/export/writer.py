"""Writes fields one at a time, on the axes and with the attributes of their description."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from phaedra_data.core.angles import Rejoined
from phaedra_data.core.attributes import storable
from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.export.own_points import Restored

Field = tuple[int, int, str, np.ndarray]


def as_written(
    description: Description, fields: Iterable[Field]
) -> tuple[Description, Iterable[Field]]:
    """On the files' own points, and with directions as angles."""
    restored = Restored(description)
    rejoined = Rejoined(restored.description)
    moved = ((i, frame, name, restored.values(i, name, x)) for i, frame, name, x in fields)
    return rejoined.description, rejoined.fields(moved)


def write_netcdf(path: Path, description: Description, fields: Iterable[Field]) -> None:
    """`fields` gives (trajectory, frame, channel name, values). What it leaves out is NaN.

    Values are written as floats: packed with the input's range, new extremes would wrap around.
    """
    description, fields = as_written(description, fields)
    try:
        _write(path, description, fields)
    except RuntimeError as error:
        if not str(error).startswith("NetCDF"):
            raise
        raise DataError(
            f"The output could not be written ({error}). Free some disk space or, if NetCDF "
            "refuses a name, encode again with $rename.",
            rename=...,
        ) from error


def with_parameters(description: Description) -> xr.Dataset:
    coordinates = description.coordinates.copy()
    shape = tuple(description.samples.values())
    for name, numbers in description.parameters.items():
        if name not in coordinates.variables and name not in description.variables:
            coordinates[name] = (list(description.samples), np.reshape(numbers, shape))
    return coordinates


def _without_fills(coordinates: xr.Dataset) -> xr.Dataset:
    """CF allows a coordinate no `_FillValue`, and xarray would give one to any array of floats."""
    for variable in coordinates.variables.values():
        if not variable.isnull().any():
            variable.encoding = variable.encoding | {"_FillValue": None}
    return coordinates


def _write(path: Path, description: Description, fields: Iterable[Field]) -> None:
    coordinates = _without_fills(storable(with_parameters(description)))
    coordinates.to_netcdf(path, engine="netcdf4")
    channels = {channel.name: channel for channel in (*description.channels, *description.masks)}
    sizes = axis_sizes(description)
    with netCDF4.Dataset(path, "a") as file:
        for dim in (dim for dim in sizes if dim not in file.dimensions):
            file.createDimension(dim, sizes[dim])
        arrays = {}
        for name, variable in description.variables.items():
            # A name with slashes becomes a variable inside groups, as it was in its file.
            array = arrays[name] = file.createVariable(
                name, variable.dtype, variable.dims, fill_value=np.nan
            )
            attrs = dict(variable.attrs)
            if all(
                channel.non_negative for channel in channels.values() if channel.variable == name
            ):
                attrs["valid_min"] = np.zeros((), variable.dtype)
            linked = [
                n
                for n, c in coordinates.coords.items()
                if n not in sizes and set(c.dims) <= set(variable.dims)
            ]
            array.setncatts(attrs | ({"coordinates": " ".join(map(str, linked))} if linked else {}))
            array.set_auto_maskandscale(False)
        _fill(arrays, description, fields)


def to_xarray(description: Description, fields: Iterable[Field]) -> xr.Dataset:
    """What `write_netcdf` would write, in memory."""
    description, fields = as_written(description, fields)
    sizes, variables = axis_sizes(description), description.variables
    arrays = {n: np.full([sizes[d] for d in v.dims], np.nan, v.dtype) for n, v in variables.items()}
    _fill(arrays, description, fields)
    return _without_fills(with_parameters(description)).assign(
        {n: (v.dims, arrays[n], v.attrs) for n, v in variables.items()}
    )


def _fill(arrays: dict[str, Any], description: Description, fields: Iterable[Field]) -> None:
    """A static field is written once, however many frames bring it."""
    channels = {channel.name: channel for channel in (*description.channels, *description.masks)}
    written = set()
    for trajectory, frame, name, values in fields:
        channel = channels[name]
        dims = description.variables[channel.variable].dims
        place = description.place(channel, trajectory, frame)
        if description.is_static(channel):
            if (key := (name, *place.values())) in written:
                continue
            written.add(key)
        space = [dim for dim in description.grid.dims if dim in dims]
        stored = np.transpose(values, [space.index(dim) for dim in dims if dim in space])
        arrays[channel.variable][tuple(place.get(dim, slice(None)) for dim in dims)] = stored


def axis_sizes(description: Description) -> dict[str, int]:
    sizes = dict(description.samples) | dict(
        zip(description.grid.dims, description.grid.size, strict=True)
    )
    if description.time_dim:
        sizes[description.time_dim] = max(description.lengths)
    for channel in (*description.channels, *description.masks):
        for dim, i in channel.index.items():
            sizes[dim] = max(sizes.get(dim, 0), description.coordinates.sizes.get(dim, 0), i + 1)
    return sizes
