"""XDMF indices of meshes. VTK's reader of them ends the process on files that FEniCS writes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import h5py
import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError, Remark
from phaedra_data.core.regridding.cell_types import CELL_TYPES
from phaedra_data.core.regridding.mesh import CELL, NODE, Mesh, check_mesh_size
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import derived_variable
from phaedra_data.ingest.formats.vtk import component_names
from phaedra_data.ingest.meshes import building

_REMEDY = "Save it as .vtu or .pvd with ParaView."
_UNPLACED = Remark("it has no one value for each node or cell of the mesh")


@dataclass(frozen=True)
class _Item:
    """An array in an HDF5 file or, without a `file`, written out in the index."""

    file: Path | None
    text: str
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> np.ndarray:
        if self.file is None:
            return np.array(self.text.split(), float).astype(self.dtype).reshape(self.shape)
        with h5py.File(self.file) as file:
            return np.asarray(file[self.text])


class _Grid(NamedTuple):
    """`tables` holds the kind of the cells, their nodes and the nodes' places."""

    time: float | None
    tables: tuple[str, _Item, tuple[_Item, ...]]
    arrays: dict[tuple[str, str], _Item]


def read_xdmf(path: Path) -> list[Contents]:
    """One for the file, or one for each trajectory of a file that this package wrote."""
    root = ElementTree.parse(path).getroot()
    runs = [grid for grid in root.iter("Grid") if grid.get("Name", "").startswith("trajectory ")]
    names = [f"{path}/{run.get('Name')}" for run in runs] if len(runs) > 1 else [str(path)]
    index, folder = _Index(path, root), path if len(runs) > 1 else path.parent
    pairs = zip(names, runs or root.findall("Domain"), strict=False)
    return [_contents(name, str(folder), list(index.grids(run, None))) for name, run in pairs]


class _Index:
    def __init__(self, path: Path, root: ElementTree.Element) -> None:
        self.path, self.root = path, root
        # A grid without these includes those of the one before it.
        self.last = {tag: root.find(f".//{tag}") for tag in ("Topology", "Geometry")}

    def grids(self, element: ElementTree.Element, time: float | None) -> Iterator[_Grid]:
        stated, children = element.find("Time"), element.findall("Grid")
        listed = None if stated is None else stated.find("DataItem")
        if stated is not None and listed is None:
            time = float(stated.attrib["Value"])
        times = [time] * len(children) if listed is None else self.item(listed).read().tolist()
        for child, own_time in zip(children, times, strict=True):
            yield from self.grids(child, own_time)
        if children or element.tag != "Grid":
            return
        self.last |= {part.tag: part for part in element if part.tag in self.last}
        topology, geometry = self.last.values()
        if topology is None or geometry is None:
            raise ValueError("it lacks a Topology or a Geometry")
        kind = (topology.get("TopologyType") or topology.get("Type", "")).lower().replace("_", "")
        [cells], places = (
            tuple(map(self.item, p.findall("DataItem"))) for p in (topology, geometry)
        )
        arrays = {
            (array.get("Center", NODE).lower(), array.get("Name", "data")): self.item(array[0])
            for array in element.findall("Attribute")
        }
        yield _Grid(time, (kind, cells, places), arrays)

    def item(self, element: ElementTree.Element) -> _Item:
        text, form = (element.text or "").strip(), element.get("Format", "XML").upper()
        if reference := element.get("Reference"):
            found = self.root.find(
                (text if reference == "XML" else reference).replace("/Xdmf", ".")
            )
            element = element if found is None else found
            text, form = (element.text or "").strip(), element.get("Format", "XML").upper()
        if len(element) or form not in ("XML", "HDF") or "Dimensions" not in element.attrib:
            raise DataError(f"Its XDMF mesh has arrays that are no plain HDF5 or XML. {_REMEDY}")
        shape = tuple(map(int, element.attrib["Dimensions"].split()))
        number = (element.get("NumberType") or element.get("DataType", "Float")).lower()
        dtype = "i8" if number != "float" else "f8" if element.get("Precision") == "8" else "f4"
        if form == "XML":
            return _Item(None, text, shape, dtype)
        name, _, array = text.rpartition(":")
        if not (self.path.parent / name).is_file():
            raise DataError(f"Its values are in {name}, which is not beside it. Copy that too.")
        return _Item(self.path.parent / name, array, shape, dtype)


def _contents(origin: str, folder: str, grids: Sequence[_Grid]) -> Contents:
    timed = [grid for grid in grids if grid.time is not None]
    meshes = {tables: _mesh(*tables) for tables in {grid.tables for grid in timed or grids[:1]}}
    mesh, times = next(iter(meshes.values())), sorted({grid.time or 0.0 for grid in timed})
    if len(set(meshes.values())) > 1:
        raise DataError(
            "Its mesh moves or adapts in time, or comes in several blocks. Merge the blocks, or "
            "resample every step on one mesh."
        )
    held, skipped = defaultdict[tuple[str, str], dict[float | None, _Item]](dict), {}
    for grid in grids:
        for (location, name), item in grid.arrays.items():
            fits = location in (NODE, CELL) and item.shape[0] == mesh.count(location)
            if fits and (grid.tables in meshes or _mesh(*grid.tables) is mesh):
                held[location, name][grid.time] = item
            else:
                skipped[name] = _UNPLACED
    if not timed and any(grid.arrays.keys() & grids[0].arrays.keys() for grid in grids[1:]):
        raise DataError(f"Its XDMF mesh comes in several blocks, or steps without times. {_REMEDY}")
    dataset = xr.Dataset(coords={"time": times if len(times) > 1 else times[0]} if times else {})
    for (location, name), each in held.items():
        changes, some = len(times) > 1 and None not in each, next(iter(each.values()))
        items = [each.get(time) for time in times] if changes else [some]
        sizes = {**({"time": len(times)} if changes else {}), location: mesh.count(location)}
        for i, label in enumerate(component_names(name, math.prod(some.shape[1:]))):
            read = partial(_values, items, location, mesh.count(location), i)
            label = f"{label}_{location}" if label in {*dataset.variables, NODE, CELL} else label
            dataset[label] = derived_variable(read, sizes, some.dtype)
    return Contents(origin, dataset, folder, "XDMF mesh", skipped=skipped, mesh=mesh)


def _values(
    items: Sequence[_Item | None], dim: str, count: int, component: int, key: dict[str, slice]
) -> np.ndarray:
    fields = [
        item.read().reshape(count, -1)[:, component] if item else np.full(count, np.nan)
        for item in items[key.get("time", slice(1))]
    ]
    return np.array(fields)[:, key[dim]] if "time" in key else fields[0][key[dim]]


def _mesh(kind: str, cells: _Item, places: Sequence[_Item]) -> Mesh:
    check_mesh_size(max(places[0].shape[0], cells.shape[0] // (1 if cells.shape[1:] else 9)))
    nodes, table = np.column_stack([item.read() for item in places]), cells.read().astype(np.int64)
    nodes = np.pad(nodes.reshape(-1, nodes.shape[1] if nodes.shape[1] > 1 else 3), ((0, 0), (0, 1)))
    if kind != "mixed" and kind not in CELL_TYPES:
        raise DataError(f"Its XDMF mesh has cells of the kind {kind}, which is not read. {_REMEDY}")

    def build() -> Mesh:
        if kind == "mixed":
            return building.of_cells(nodes[:, :3].astype(float), *_mixed(table.ravel()))
        width = CELL_TYPES[kind].nodes or table.shape[-1]
        types = np.full(table.size // width, CELL_TYPES[kind].vtk, np.uint8)
        offsets = np.arange(0, table.size + 1, width)
        return building.of_cells(nodes[:, :3].astype(float), types, offsets, table.ravel())

    return building.shared(building.digest_of([nodes, table]) + kind, build)


def _mixed(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell is its type, for some types a count, and then its nodes."""
    known = {cell.xdmf: cell for cell in CELL_TYPES.values()}
    types, counts, is_node, at = [], [0], np.ones(len(table), bool), 0
    while at < len(table):
        if (cell := known.get(int(table[at]))) is None:
            raise DataError(
                f"Its XDMF mesh has cells of type {table[at]}, which is not read. {_REMEDY}"
            )
        header = 1 if cell.nodes else 2
        types.append(cell.vtk)
        counts.append(cell.nodes or max(0, int(table[at + 1])))
        is_node[at : at + header] = False
        at += header + counts[-1]
    return np.array(types, np.uint8), np.cumsum(counts), table[is_node]
