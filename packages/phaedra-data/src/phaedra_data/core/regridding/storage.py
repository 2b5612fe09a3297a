"""Keeps meshes and the maps back to them in groups of a description's NetCDF file."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from scipy.sparse import csr_array

from phaedra_data.core.attributes import storable
from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.regridding.mesh import Mesh
from phaedra_data.core.regridding.points import GridPoints, MeshPoints, Points, Regridding, map_key
from phaedra_data.core.regridding.sparse import SparseMap

_GROUP = "regridding"
_OF_A_MESH = {"nodes": "f8", "types": "u1", "offsets": "i4", "connectivity": "i4"}
_OF_A_MATRIX = {"data": "f8", "indices": "i4", "indptr": "i4"}
# A store may be shared, so of the points' attributes only those that say what they are stay.
_STRUCTURAL = re.compile(
    r"units|(standard|long)_name|axis|bounds|positive|cf_role|start_index|mesh|location"
    r"|\w+_(coordinates|connectivity|dimension)"
)


def save_regridding(regridding: Regridding, grid: Grid, file: Path) -> None:
    """The arrays of all meshes and matrices lie end to end, since a study may have thousands."""
    meshes = {mesh: i for i, mesh in enumerate(regridding.meshes)}
    points = {one: i for i, one in enumerate(regridding.distinct)}
    matrices = [factor for one in points for factor in one.from_grid(grid).factors]
    holders: list[Any] = [*meshes] or [*points]
    record = {
        "meshes": [{"directions": mesh.directions, "dims": mesh.dims} for mesh in meshes],
        "points": [
            [meshes[p.mesh], p.location] if isinstance(p, MeshPoints) else asdict(p.grid)["axes"]
            for p in points
        ],
        "columns": [matrix.shape[1] for matrix in matrices],
        "variables": {n: [p and points[p] for p in each] for n, each in regridding.points.items()},
    }
    with netCDF4.Dataset(file, "a") as dataset:
        group = dataset.createGroup(_GROUP)
        group.record = json.dumps(record)
        for owners, kinds in ((meshes, _OF_A_MESH), (matrices, _OF_A_MATRIX)):
            for name, dtype in kinds.items() if owners else ():
                arrays = [getattr(owner, name).ravel() for owner in owners]
                values = np.concatenate(arrays)
                group.createDimension(name, len(values))
                array = group.createVariable(name, dtype, name, zlib=True, complevel=1)
                array[:], array.counts = values, [len(one) for one in arrays]
    for i, holder in enumerate(holders):
        if holder.coordinates is not None:
            _plain(holder.coordinates).to_netcdf(file, "a", group=f"{_GROUP}/{i}", engine="netcdf4")


def _plain(coordinates: xr.Dataset) -> xr.Dataset:
    texts = [name for name, array in coordinates.variables.items() if array.dtype.kind in "OSU"]
    copy = storable(coordinates.drop_vars(texts))
    for array in copy.variables.values():
        attrs = array.attrs.items()
        array.attrs = {k: v for k, v in attrs if _STRUCTURAL.fullmatch(k) and not _is_path(k, v)}
    return copy


def _is_path(key: str, value: object) -> bool:
    return key != "units" and bool(re.search(r"[/\\@]", str(value)))


def load_regridding(grid: Grid, file: Path) -> Regridding | None:
    with netCDF4.Dataset(file) as dataset:
        if (group := dataset.groups.get(_GROUP)) is None:
            return None
        group.set_auto_mask(False)
        record, described = json.loads(group.record), list(group.groups)
        arrays = {n: np.split(a[:], np.cumsum(a.counts)[:-1]) for n, a in group.variables.items()}
    coordinates = {
        int(i): xr.load_dataset(file, engine="netcdf4", group=f"{_GROUP}/{i}", decode_times=False)
        for i in described
    }
    meshes = [
        Mesh(
            arrays["nodes"][i].reshape(-1, 3),
            arrays["types"][i],
            arrays["offsets"][i],
            arrays["connectivity"][i],
            **stated,
            coordinates=coordinates.get(i),
        )
        for i, stated in enumerate(record["meshes"])
    ]
    matrices, points = _matrices(arrays, record["columns"]), list[Points]()
    for i, stated in enumerate(record["points"]):
        if meshes:
            points.append(MeshPoints(meshes[stated[0]], stated[1]))
        else:
            axes = (Axis(**a | {"values": a["values"] and tuple(a["values"])}) for a in stated)
            points.append(GridPoints(Grid(tuple(axes)), coordinates[i]))
        own = points[-1].grid
        factors = tuple(next(matrices) for _ in own.axes)
        points[-1].maps_back[map_key(points[-1], grid)] = SparseMap(factors, own.size)
    table = {name: tuple(points[i] for i in each) for name, each in record["variables"].items()}
    return Regridding(table, returns=True)


def _matrices(arrays: dict[str, list[np.ndarray]], columns: list[int]) -> Iterator[csr_array]:
    for i, count in enumerate(columns):
        data, indices, starts = (arrays[name][i] for name in _OF_A_MATRIX)
        matrix = csr_array((data, indices, starts), (len(starts) - 1, count))
        # SciPy would read past an array's end for an index that is out of range.
        matrix.check_format()
        yield matrix
