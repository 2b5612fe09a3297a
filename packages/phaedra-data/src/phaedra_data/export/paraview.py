"""Writes fields on their mesh or grid as files that ParaView opens: XDMF, or a VTK collection."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import h5py
import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import Grid
from phaedra_data.core.regridding.cell_types import CELL_TYPES, as_vtk
from phaedra_data.core.regridding.mesh import NODE, Mesh
from phaedra_data.core.regridding.points import MeshPoints
from phaedra_data.export.writer import Field, as_written
from phaedra_data.ingest.formats.tree import optional_module

_BOXES = {1: "polyline", 2: "quadrilateral", 3: "hexahedron"}
# VTK's pixels and voxels, with the cells that they are and the order of their nodes there.
_UPRIGHT = {8: (9, [0, 1, 3, 2]), 11: (12, [0, 1, 3, 2, 4, 5, 7, 6])}


class _Frame(NamedTuple):
    """`arrays` holds the fields by their location and name. Steady data have no `time`."""

    trajectory: int
    number: int
    time: float | None
    mesh: Mesh
    arrays: dict[tuple[str, str], np.ndarray]


def write_xdmf(
    index: Path, heavy: Path, heavy_name: str, description: Description, fields: Iterable[Field]
) -> None:
    """The arrays go into the HDF5 file `heavy`, which the index calls `heavy_name`."""
    root = Element("Xdmf", Version="3.0")
    domain, runs, tables = SubElement(root, "Domain"), dict[int, Element](), dict[Mesh, int]()
    known = description.regridding.meshes if description.regridding else []
    for mesh in known if description.returns_to_own_points else ():
        _topology(mesh)  # A kind of cell that XDMF lacks is refused before any work.
    with h5py.File(heavy, "w") as file, _frames(description, fields, heavy.parent) as frames:

        def item(parent: Element, name: str) -> None:
            array = file[name]
            form = {"NumberType": "Float" if array.dtype.kind == "f" else "Int", "Format": "HDF"}
            form |= {"Precision": str(array.dtype.itemsize)}
            shape = " ".join(map(str, array.shape))
            SubElement(parent, "DataItem", form, Dimensions=shape).text = f"{heavy_name}:/{name}"

        for trajectory, number, time, mesh, arrays in frames:
            if mesh not in tables:
                tables[mesh] = n = len(tables)
                file[f"mesh_{n}/nodes"], (kind, file[f"mesh_{n}/cells"]) = (
                    mesh.nodes,
                    _topology(mesh),
                )
                file[f"mesh_{n}"].attrs["kind"] = kind
            name, group = f"trajectory {trajectory}", f"mesh_{tables[mesh]}"
            if time is not None and trajectory not in runs:
                series = {"GridType": "Collection", "CollectionType": "Temporal"}
                runs[trajectory] = SubElement(domain, "Grid", series, Name=name)
            name = name if time is None else f"frame {number}"
            grid = SubElement(runs.get(trajectory, domain), "Grid", Name=name, GridType="Uniform")
            if time is not None:
                SubElement(grid, "Time", Value=repr(time))
            cells = {
                "TopologyType": file[group].attrs["kind"],
                "NumberOfElements": str(len(mesh.types)),
            }
            item(SubElement(grid, "Topology", cells), f"{group}/cells")
            item(SubElement(grid, "Geometry", GeometryType="XYZ"), f"{group}/nodes")
            for i, ((location, label), values) in enumerate(arrays.items()):
                file[key := f"trajectory_{trajectory}/frame_{number}/{i}"] = values
                kinds = {
                    "Center": location.title(),
                    "AttributeType": "Vector" if values.ndim > 1 else "Scalar",
                }
                item(SubElement(grid, "Attribute", kinds, Name=label), key)
    _save(root, index)


def write_collection(
    index: Path, folder: Path, folder_name: str, description: Description, fields: Iterable[Field]
) -> None:
    """Each frame is a .vtu file in `folder`, which the index calls `folder_name`."""
    writer = optional_module("vtkmodules.vtkIOXML", "vtk").vtkXMLUnstructuredGridWriter()
    from vtkmodules.util.numpy_support import numpy_to_vtk

    root = Element("VTKFile", type="Collection", version="0.1")
    collection = SubElement(root, "Collection")
    with _frames(description, fields, folder) as frames:
        for trajectory, number, time, mesh, arrays in frames:
            grid = as_vtk(mesh.nodes, mesh.types, mesh.offsets, mesh.connectivity)
            for (location, label), values in arrays.items():
                (array := numpy_to_vtk(values, deep=True)).SetName(label)
                (grid.GetPointData() if location == NODE else grid.GetCellData()).AddArray(array)
            writer.SetFileName(str(folder / (name := f"{trajectory}_{number}.vtu")))
            writer.SetInputData(grid)
            if not writer.Write():
                raise DataError("The output could not be written. Free some disk space.")
            place = {"group": f"trajectory {trajectory}", "part": str(trajectory)}
            place |= {"timestep": repr(time or 0.0), "file": f"{folder_name}/{name}"}
            SubElement(collection, "DataSet", place)
    _save(root, index)


def _save(root: Element, file: Path) -> None:
    indent(root)
    ElementTree(root).write(file, "utf-8", xml_declaration=True)


@contextmanager
def _frames(given: Description, fields: Iterable[Field], room: Path) -> Iterator[Iterator[_Frame]]:
    """Fields come in any order, so they wait in a file without a name until all are there."""
    description, fields = as_written(given, fields)
    channels = {channel.name: channel for channel in (*description.channels, *description.masks)}
    listed = given.regridding if given.returns_to_own_points else None
    of_grid = None if listed and listed.meshes else _as_mesh(description.grid)

    def key(trajectory: int, frame: int, name: str) -> str:
        place = description.place(channels[name], trajectory, frame).values()
        return f"{list(channels).index(name)}/{'_'.join(map(str, place))}_"

    def points_of(trajectory: int, name: str) -> MeshPoints:
        points = listed and listed.points[channels[name].variable][trajectory]
        return points if isinstance(points, MeshPoints) else MeshPoints(of_grid, NODE)  # type: ignore[arg-type]

    def gathered(file: h5py.File) -> Iterator[_Frame]:
        for trajectory, length in enumerate(description.lengths):
            for frame in range(length):
                arrays = {}
                for name in (name for name in channels if key(trajectory, frame, name) in file):
                    points, values = points_of(trajectory, name), file[key(trajectory, frame, name)]
                    arrays[points.location, name] = np.ravel(values)[: points.grid.size[0]]
                time = float(description.times(trajectory)[frame]) if description.time_dim else None
                yield _Frame(trajectory, frame, time, points.mesh, _with_vectors(arrays))

    with tempfile.TemporaryFile(dir=room) as scratch, h5py.File(scratch, "w") as file:
        for trajectory, frame, name, values in fields:
            if (place := key(trajectory, frame, name)) not in file:
                file[place] = values.astype(description.variables[channels[name].variable].dtype)
        yield gathered(file)


def _with_vectors(arrays: dict[tuple[str, str], np.ndarray]) -> dict[tuple[str, str], np.ndarray]:
    """`v_x`, `v_y` and `v_z` become the vector `v` again."""
    for location, name in [key for key in arrays if key[1].endswith("_x")]:
        parts = [(location, f"{name[:-1]}{direction}") for direction in "xyz"]
        if all(part in arrays for part in parts) and (location, name[:-2]) not in arrays:
            arrays[location, name[:-2]] = np.column_stack([arrays.pop(part) for part in parts])
    return arrays


def _as_mesh(grid: Grid) -> Mesh:
    """A grid's points as nodes, in the order of a flattened field."""
    directions = [axis.direction for axis in grid.axes]
    known = None not in directions and len(set(directions)) == grid.rank
    columns = ["xyz".index(str(d)) for d in directions] if known else list(range(grid.rank))
    values = np.meshgrid(*(axis.values or range(axis.size) for axis in grid.axes), indexing="ij")
    nodes = np.zeros((values[0].size, 3))
    nodes[:, columns] = np.column_stack([one.ravel() for one in values])
    numbers = np.arange(len(nodes)).reshape(grid.size)
    shifts = [shift[::-1] for shift in product((0, 1), repeat=grid.rank)]
    corners = [numbers[tuple(slice(1, None) if s else slice(-1) for s in one)] for one in shifts]
    table = np.stack(corners, -1).reshape(-1, len(corners))
    table = table[:, [i for i in _UPRIGHT[11][1] if i < len(corners)]]
    types = np.full(len(table), CELL_TYPES[_BOXES[grid.rank]].vtk, np.uint8)
    return Mesh(nodes, types, np.arange(0, table.size + 1, len(corners)), table.ravel(), "xyz")


def _topology(mesh: Mesh) -> tuple[str, np.ndarray]:
    """XDMF's name for the cells and their table, which is flat if they are of several kinds."""
    types, table, counts = mesh.types.copy(), mesh.connectivity.copy(), np.diff(mesh.offsets)
    for upright, (general, order) in _UPRIGHT.items():
        starts = mesh.offsets[:-1][types == upright, None]
        table[starts + np.sort(order)], types[types == upright] = table[starts + order], general
    known = {cell.vtk: (name, cell) for name, cell in reversed(CELL_TYPES.items())}
    if lacking := set(np.unique(types).tolist()) - set(known):
        raise DataError(
            f"XDMF has no cells of VTK's type {min(lacking)}. Write a .pvd file instead."
        )
    name, cell = known[int(types[0])]
    if (types == cell.vtk).all() and cell.nodes and name.isalpha():
        return name.title(), table.reshape(len(types), -1)
    numbers, counted = np.zeros((2, 256), int)
    for number, (_, cell) in known.items():
        numbers[number], counted[number] = cell.xdmf, not cell.nodes
    kept = np.column_stack([np.ones(len(types), bool), counted[types] > 0])
    headers = np.column_stack([numbers[types], counts])[kept]
    return "Mixed", np.insert(table, np.repeat(mesh.offsets[:-1], kept.sum(1)), headers)
