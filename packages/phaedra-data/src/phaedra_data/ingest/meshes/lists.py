"""Meshes in NetCDF and GRIB: UGRID, FVCOM, MPAS, ICON, and lists of latitudes and longitudes."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from phaedra_data.core.axes import role_of
from phaedra_data.core.errors import DataError
from phaedra_data.core.places import is_latitude, is_longitude
from phaedra_data.core.regridding.mesh import CELL, NODE, Mesh, check_mesh_size, unit_vectors
from phaedra_data.ingest.meshes import building

# The names of each model's nodes' longitudes and latitudes, and of its table of each cell's nodes.
_MODELS = [
    ("lonVertex", "latVertex", "verticesOnCell"),
    ("vlon", "vlat", "vertex_of_cell"),
    ("lon", "lat", "nv"),
]
_PAIRS = [("lonCell", "latCell"), ("clon", "clat")]
_IN_RADIANS = ("lonVertex", "lonCell", "vlon", "clon")
# MPAS says where its points are, and how they are joined, in arrays with names like these.
_OF_MPAS = r"(lat|lon|[xyz]|indexTo)(Cell|Vertex|Edge)(ID)?|\w+On(Cell|Vertex|Edge)"


@dataclass
class _Tables:
    """The names of the arrays that make a mesh. Without `cells`, the points are triangulated."""

    east: str
    north: str
    cells: str | None = None
    on_sphere: bool = True


def listed_mesh(dataset: xr.Dataset) -> Mesh | None:
    """The mesh that a dataset describes, with the arrays that do so as its `coordinates`."""
    if (tables := _ugrid(dataset) or _of_a_model(dataset) or _of_places(dataset)) is None:
        return None
    east, north = (dataset.variables[name] for name in (tables.east, tables.north))
    check_mesh_size(east.shape[0])
    places = np.stack([north.values, east.values], -1).astype(float)
    units = str(dataset.variables[tables.east].attrs.get("units", ""))
    if units.startswith("rad") or (tables.east.startswith(_IN_RADIANS) and "deg" not in units):
        places = np.degrees(places)
    if not np.isfinite(places).all() or (tables.on_sphere and abs(places[..., 0]).max() > 90.01):
        raise DataError(
            f"It is an unstructured mesh whose {tables.north} and {tables.east} are missing or "
            "no places on the globe. Correct them, or interpolate it to a regular grid."
        )
    dims, table = {NODE: str(east.dims[0]), CELL: CELL}, np.empty(0, int)
    if tables.cells:
        dims[CELL], table = _node_table(dataset, tables.cells, len(places))
    elif places.ndim == 3:
        dims = {NODE: NODE, CELL: dims[NODE]}

    def build() -> Mesh:
        if not tables.on_sphere:
            nodes = np.column_stack([places[:, ::-1], np.zeros(len(places))])
            mesh = building.in_space(building.of_polygons(nodes, table))
        elif places.ndim == 3:
            corners = unit_vectors(places).reshape(-1, 3).round(7) + 0.0
            nodes, numbers = np.unique(corners, axis=0, return_inverse=True)
            mesh = building.of_polygons(nodes, numbers.reshape(places.shape[:2]))
        elif tables.cells:
            mesh = building.of_polygons(unit_vectors(places), table)
        else:
            mesh = building.triangulated(unit_vectors(places))
        return replace(mesh, dims=dims, coordinates=_description_of(dataset, tables, dims.values()))

    return building.shared(building.digest_of([places, table]) + repr((tables, dims)), build)


def _ugrid(dataset: xr.Dataset) -> _Tables | None:
    for attrs in (array.attrs for array in dataset.variables.values()):
        names = str(attrs.get("node_coordinates")).split()[:2]
        cells = str(attrs.get("face_node_connectivity"))
        if len(names) == 2 and {*names, cells} <= set(dataset.variables):
            east, north = names[:: -1 if is_latitude(names[0], dataset.variables[names[0]]) else 1]
            stated = dataset.variables[east].attrs
            degrees = stated.get("standard_name") == "longitude" or "deg" in str(
                stated.get("units")
            )
            return _Tables(
                east, north, cells, degrees or is_longitude(east, dataset.variables[east])
            )
    return None


def _of_a_model(dataset: xr.Dataset) -> _Tables | None:
    known = dataset.variables
    for east, north, cells in _MODELS:
        if all(n in known and known[n].ndim == 1 + (n == cells) for n in (east, north, cells)):
            # An idealised run leaves its longitudes at zero.
            if known[east].values.any():
                return _Tables(east, north, cells)
            x, y = (east.replace("lon", name) for name in "xy")
            return _Tables(x, y, cells, on_sphere=False) if x in known and y in known else None
    return None


def _of_places(dataset: xr.Dataset) -> _Tables | None:
    """A longitude and a latitude along one axis, or better the corners that their bounds give."""
    lists = {
        str(name): array
        for name, array in dataset.variables.items()
        if array.ndim == 1 and array.size > 3 and array.dtype.kind in "iuf"
        if role_of(dataset, array.dims[0]) in (None, "cells")
    }
    pairs = [pair for pair in _PAIRS if set(pair) <= set(lists)]
    pairs += [
        (east, north)
        for east in (name for name, array in lists.items() if is_longitude(name, array))
        for north in (name for name, array in lists.items() if is_latitude(name, array))
        if lists[east].dims == lists[north].dims
    ]
    # A list of stations may stand beside a field that has nothing to do with it.
    wide = [array.dims for array in dataset.data_vars.values() if array.ndim > 1]
    pairs = [p for p in pairs if not wide or any(lists[p[0]].dims[0] in dims for dims in wide)]
    for pair in pairs:
        bounds = [str(lists[name].attrs.get("bounds")) for name in pair]
        if all(name in dataset.variables and dataset[name].shape[-1] > 2 for name in bounds):
            return _Tables(bounds[0], bounds[1])
    return _Tables(*pairs[0]) if pairs else None


def _node_table(dataset: xr.Dataset, name: str, nodes: int) -> tuple[str, np.ndarray]:
    """The cells' axis, and each cell's nodes from 0, with -1 for none."""
    array = dataset.variables[name]
    check_mesh_size(max(array.shape))
    array = array.T if array.shape[0] < array.shape[1] and array.shape[0] <= 4 else array
    values = np.nan_to_num(array.values, nan=-1).astype(np.int64)
    is_ugrid = "cf_role" in array.attrs or name not in {cells for *_, cells in _MODELS}
    # Some writers count from 1 without saying so.
    first = int(array.attrs.get("start_index", not is_ugrid or values.max() == nodes))
    table = np.where(values < first, -1, values - first)
    if name == "verticesOnCell" and "nEdgesOnCell" in dataset.variables:
        table[np.arange(table.shape[1]) >= dataset["nEdgesOnCell"].values[:, None]] = -1
    if table.max() >= nodes:
        raise DataError(f"In its unstructured mesh, {name} names nodes that it lacks. Correct it.")
    return str(array.dims[0]), table


def _description_of(dataset: xr.Dataset, tables: _Tables, dims: Iterable[Hashable]) -> xr.Dataset:
    along, names = set(dims), {tables.east, tables.north, tables.cells}
    for name, array in dataset.variables.items():
        stated = " ".join(str(v) for k, v in array.attrs.items() if k.endswith("_coordinates"))
        placed = name in dataset.coords or is_latitude(name, array) or is_longitude(name, array)
        placed |= any(name in pair for pair in _PAIRS) or bool(re.fullmatch(_OF_MPAS, str(name)))
        if "cf_role" in array.attrs or (placed and array.dims and array.dims[0] in along):
            names |= {str(name), *stated.split(), str(array.attrs.get("bounds"))}
    kept = dataset.drop_vars(set(dataset.variables) - names).drop_attrs(deep=False).compute()
    return kept.set_coords([name for name in kept.data_vars if kept[name].ndim == 1])
