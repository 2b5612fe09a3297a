"""A solver's mesh and its fields at each time, through VTK. One step is held in memory."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.regridding.mesh import CELL, NODE, Mesh, check_mesh_size
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import derived_variable, optional_module
from phaedra_data.ingest.formats.vtk import component_names, raising_complaints, title_time
from phaedra_data.ingest.meshes import building, solver_files

# Arrays that number or tag the mesh, and are no fields.
_BOOKKEEPING = ("vtk", "gmsh:", "medit:", "cellID", "patchID", "GlobalNodeId", "GlobalElementId")


class _Step(NamedTuple):
    """`blocks` are the distinct pieces of the mesh, and `digest` covers them all."""

    digest: str
    blocks: list[Any]
    arrays: dict[tuple[str, str], np.ndarray]
    scalars: dict[str, float]


def read_mesh(path: Path, kind: str) -> Contents:
    version = path.stat().st_mtime_ns
    try:
        times = _opened(path, kind, version)[1]
        first, last = (_step(path, kind, version, i) for i in (0, max(len(times) - 1, 0)))
        _check_fixed(first.digest, last)
        mesh = building.shared(last.digest, partial(_mesh, last.blocks))
    except DataError:
        raise
    except ValueError as error:
        raise DataError(
            f"Its unstructured {kind} mesh could not be read ({error}). Write it again."
        ) from error
    dataset = xr.Dataset(coords={"time": list(times)} if len(times) > 1 else {})
    # The cells' arrays come first, so that a copy on the nodes is the one that is renamed.
    for location, name in sorted(last.arrays, key=lambda key: key[0] != CELL):
        values = last.arrays[location, name]
        read = partial(_values, path, kind, version, last.digest, (location, name))
        sizes = {**({"time": len(times)} if len(times) > 1 else {}), location: len(values)}
        label = f"{name}_{location}" if name in {*dataset.variables, NODE, CELL} else name
        dataset[label] = derived_variable(read, sizes, values.dtype)
    scalars = ({"time": times[0]} if times else {}) | last.scalars if len(times) < 2 else {}
    scalars |= {n: x for n, x in last.scalars.items() if first.scalars.get(n) == x and n != "time"}
    dataset = dataset.assign({name: x for name, x in scalars.items() if name not in dataset})
    return Contents(str(path), dataset, str(path.parent), f"{kind} mesh", mesh=mesh)


def _values(
    path: Path, kind: str, version: int, digest: str, name: tuple[str, str], key: dict[str, slice]
) -> np.ndarray:
    """A field that a step lacks, as a solver's first often does, is all holes."""
    numbers = range(len(_opened(path, kind, version)[1]))[key["time"]] if "time" in key else [0]
    fields = []
    for number in numbers:
        _check_fixed(digest, step := _step(path, kind, version, number))
        whole = step.arrays.get(name)
        whole = np.full(_count(step.blocks, name[0]), np.nan) if whole is None else whole
        fields.append(whole[key[name[0]]])
    return np.array(fields) if "time" in key else fields[0]


def _check_fixed(digest: str, step: _Step) -> None:
    if step.digest != digest:
        raise DataError(
            "Its mesh moves or adapts in time. Resample every step on one mesh, as ParaView's "
            "Resample With Dataset does."
        )


@lru_cache(maxsize=1)
def _opened(path: Path, kind: str, version: int) -> tuple[Any, tuple[float, ...]]:
    optional_module("vtkmodules.vtkCommonCore", "vtk")
    with raising_complaints(warnings=False):
        reader = solver_files.reader_for(path, kind)
    times = reader.GetOutputInformation(0).Get(reader.GetExecutive().TIME_STEPS())
    if times and solver_files.is_steady(path):
        # The earlier folders hold iterations towards the last.
        with raising_complaints(warnings=False):
            reader.UpdateTimeStep(times[-1])
        return reader, ()
    return reader, tuple(times or ())


@lru_cache(maxsize=2)
def _step(path: Path, kind: str, version: int, number: int) -> _Step:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    reader, times = _opened(path, kind, version)
    with raising_complaints(warnings=False):
        reader.UpdateTimeStep(times[number]) if times else reader.Update()
    blocks, held, scalars = {}, dict[tuple[str, str], dict[str, np.ndarray]](), {}
    for block in _blocks(reader.GetOutputDataObject(0)):
        tables = (block.GetPoints().GetData(), block.GetCells().GetConnectivityArray())
        blocks[digest := building.digest_of(map(vtk_to_numpy, tables))] = block
        for location, holder in ((NODE, block.GetPointData()), (CELL, block.GetCellData())):
            for name, values in _arrays(holder):
                held.setdefault((location, name), {})[digest] = values
        for name, values in _arrays(block.GetFieldData()):
            if values.size == 1 and name != "CYCLE":
                scalars["time" if name.lower() in ("time", "timevalue") else name] = values.item()
    if not blocks:
        raise ValueError("it has no points")
    if kind == solver_files.OPENFOAM:
        scalars.clear()
    if kind == solver_files.LEGACY and (stated := title_time(path)) is not None:
        scalars["time"] = stated
    arrays, pieces = {}, list(blocks.values())
    check_mesh_size(max(_count(pieces, location) for location in (NODE, CELL)))
    for (location, name), each in held.items():
        parts = [
            each[digest] if digest in each else np.full(_count([block], location), np.nan)
            for digest, block in blocks.items()
        ]
        same = location == NODE and _share_nodes(pieces)
        arrays[location, name] = next(iter(each.values())) if same else np.concatenate(parts)
    return _Step("".join(blocks), pieces, arrays, scalars)


def _blocks(data: Any) -> Iterator[Any]:
    """Copies of the pieces that have points, each as an unstructured grid."""
    from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid

    if data is not None and data.IsA("vtkCompositeDataSet"):
        leaves = data.NewIterator()
        leaves.InitTraversal()
        while not leaves.IsDoneWithTraversal():
            yield from _blocks(leaves.GetCurrentDataObject())
            leaves.GoToNextItem()
    elif data is not None and data.GetNumberOfPoints():
        copy = vtkUnstructuredGrid()
        copy.ShallowCopy(data if data.IsA("vtkUnstructuredGrid") else _appended([data]))
        copy.SetFieldData(data.GetFieldData())
        if not copy.GetNumberOfCells():
            raise DataError(
                "It is a point cloud, without the cells of an unstructured mesh. Save it with its "
                "cells, or interpolate it to a regular grid."
            )
        yield copy


def _appended(blocks: list[Any]) -> Any:
    from vtkmodules.vtkFiltersCore import vtkAppendFilter

    append = vtkAppendFilter()
    for block in blocks:
        append.AddInputData(block)
    append.Update()
    return append.GetOutput()


def _arrays(holder: Any) -> Iterator[tuple[str, np.ndarray]]:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    for array in filter(None, map(holder.GetArray, range(holder.GetNumberOfArrays()))):
        name = (array.GetName() or "data").rstrip("_")
        if not name.startswith(_BOOKKEEPING) and array.GetNumberOfTuples():
            values = np.array(vtk_to_numpy(array)).reshape(array.GetNumberOfTuples(), -1)
            yield from zip(component_names(name, values.shape[1]), values.T, strict=True)


def _share_nodes(blocks: list[Any]) -> bool:
    """Each block of an Exodus file comes with the nodes of all."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    first, *others = (vtk_to_numpy(block.GetPoints().GetData()) for block in blocks)
    return all(np.array_equal(first, other) for other in others)


def _count(blocks: list[Any], location: str) -> int:
    if location == CELL:
        return sum(block.GetNumberOfCells() for block in blocks)
    return sum(b.GetNumberOfPoints() for b in (blocks[:1] if _share_nodes(blocks) else blocks))


def _mesh(blocks: list[Any]) -> Mesh:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    whole, count = blocks[0] if len(blocks) == 1 else _appended(blocks), _count(blocks, NODE)
    types, offsets, connectivity = building.cells_of(whole)
    nodes = np.array(vtk_to_numpy(whole.GetPoints().GetData())[:count], float)
    if len(blocks) > 1:
        connectivity %= count
    return building.of_cells(nodes, types, offsets, connectivity, whole)
