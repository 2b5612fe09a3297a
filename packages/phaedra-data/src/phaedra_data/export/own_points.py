"""Brings results from the grid back to the mesh or the stretched grid that the files have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from phaedra_data.core.description import Description
from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.regridding.mesh import NODE
from phaedra_data.core.regridding.points import (
    INTERPOLATION,
    MESH_LOCATION,
    GridPoints,
    MeshPoints,
    Points,
)


class Restored:
    """Runs with meshes of their own share one axis, and the smaller meshes are padded with NaN.

    Attributes:
        description: Its grid lists the axes along the nodes and along the cells, and each
            variable has one of them.
    """

    def __init__(self, description: Description) -> None:
        self._given = self.description = description
        self._channels = {c.name: c for c in (*description.channels, *description.masks)}
        if not description.returns_to_own_points:
            return
        space, runs = description.grid.dims, range(len(description.lengths))
        variables, axes = {}, dict[str, Axis]()
        coordinates = description.coordinates.drop_dims(space, errors="ignore")
        for name, variable in description.variables.items():
            each = [points for i in runs if (points := description.own_points(name, i))]
            own = max((points.grid for points in each), key=lambda grid: grid.size)
            becomes = dict(zip(space, own.dims * len(space), strict=False))
            dims = tuple(dict.fromkeys(becomes.get(dim, dim) for dim in variable.dims))
            attrs = {
                k: v for k, v in variable.attrs.items() if k not in (INTERPOLATION, MESH_LOCATION)
            }
            variables[name] = replace(variable, dims=dims, attrs=attrs)
            if own.dims[0] not in axes:
                axes |= {axis.name: axis for axis in own.axes}
                known = _coordinates(each, description, own.axes[0])
                coordinates = coordinates.assign(known.variables).set_coords(list(known.coords))
        self._sizes = {name: axis.size for name, axis in axes.items()}
        self.description = replace(
            description,
            variables=variables,
            grid=Grid(tuple(axes.values())),
            coordinates=coordinates,
            regridding=None,
        )

    def values(self, trajectory: int, name: str, field: np.ndarray) -> np.ndarray:
        if self.description is self._given:
            return field
        channel = self._channels[name]
        values = self._given.at_own_points(channel, trajectory, field)
        if isinstance(points := self._given.own_points(channel.variable, trajectory), MeshPoints):
            return _padded(values, self._sizes[points.grid.dims[0]])
        return values


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    widths = [(0, size - len(values))] + [(0, 0)] * (values.ndim - 1)
    return np.pad(values, widths, constant_values=np.nan)


def _coordinates(each: Sequence[Points], description: Description, axis: Axis) -> xr.Dataset:
    """What the file had, or else the places of the points: `x` of nodes and `cell_x` of cells."""
    first, distinct = each[0], {one: None for one in each if isinstance(one, MeshPoints)}
    if isinstance(first, GridPoints):
        return first.coordinates
    mesh = first.mesh
    if len(distinct) == 1 and mesh.coordinates is not None:
        return mesh.coordinates
    places = [
        _padded((one.mesh.places if mesh.on_sphere else one.mesh.points)(one.location), axis.size)
        for one in distinct
    ]
    numbers: dict[object, int] = {one: number for number, one in enumerate(distinct)}
    shape = tuple(description.samples.values())
    table = xr.Variable(description.samples, np.reshape([numbers[p] for p in each], shape))
    for dim in description.samples:
        table = table.isel({dim: 0}) if (table == table.isel({dim: 0})).all() else table
    columns = np.moveaxis(np.array(places)[table.values], -1, 0)
    names = ("latitude", "longitude") if mesh.on_sphere else "xyz"
    prefix = "" if first.location == NODE else f"{first.location}_"
    found = {
        f"{prefix}{name}": ((*table.dims, axis.name), values)
        for name, values in zip(names, columns, strict=True)
        if name in mesh.directions or np.nan_to_num(values).any()
    }
    return xr.Dataset(coords={n: v for n, v in found.items() if n not in description.variables})
