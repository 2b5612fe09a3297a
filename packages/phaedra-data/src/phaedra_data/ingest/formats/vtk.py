"""VTK's image, rectilinear and structured grids, legacy or XML, through the VTK library."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.limits import MAX_FIELD_POINTS
from phaedra_data.core.names import component_name
from phaedra_data.ingest.formats.tree import Tree, lazy_variable, optional_module, with_dims
from phaedra_data.ingest.formats.vtk_blocks import EDGES, assembled, blocks_of

_IN_PIECES = {".pvti", ".pvtr", ".pvts", ".pvtu", ".pvtp"}
SUFFIXES = {".vtk", ".vti", ".vtr", ".vts", ".vtu", ".vtp", ".pvd", *_IN_PIECES}
SIGNATURE = (
    rb"# vtk DataFile|(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*"
    rb"<VTKFile[^>]*type=.P?(?:ImageData|RectilinearGrid|StructuredGrid)"
)
# Athena and others state the time in a legacy file's second line.
_TITLE_TIME = re.compile(rb"# vtk.*\n.*\btime\s*=\s*([-+]?[\d.]*\d(?:e[-+]?\d+)?)", re.IGNORECASE)
_SYMMETRIC_TENSOR: list[tuple[int, ...]] = [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2)]
_COMPONENTS: dict[int, list[tuple[int, ...]]] = {1: [()], 2: [(0,), (1,)], 3: [(0,), (1,), (2,)]}
_COMPONENTS |= {6: _SYMMETRIC_TENSOR, 9: list(np.ndindex(3, 3))}


def series_of(index: Path) -> dict[Path, tuple[float, str]]:
    """The files of a ParaView collection, each with its time and a name for its run."""
    return {
        index.parent / e.attrib["file"]: (float(e.get("timestep", 0)), f"{index}/{e.get('group')}")
        for e in ElementTree.parse(index).iter("DataSet")
    }


def pieces_of(file: Path) -> list[Path]:
    """The files that a parallel one puts together."""
    if file.suffix.lower() not in _IN_PIECES or not file.is_file():
        return []
    names = re.findall(r'Source="([^"]+)"', file.read_text(errors="replace"))
    return [file.parent / name for name in names]


def dump_number(path: Path) -> float | None:
    """The number that ends a VTK file's name, which ParaView takes for its step."""
    number = re.search(r"\d+$", path.stem) if path.suffix.lower() in SUFFIXES else None
    return float(number[0]) if number else None


def read_vtk(path: Path) -> Tree:
    dataset = _load(path).copy()
    for name, array in dataset.data_vars.variables.items():
        if array.ndim:
            lazy = lazy_variable(str(name), partial(_values, path, name), array, chunks=array.shape)
            dataset[name] = with_dims(lazy, array.dims)
    return {"": dataset}


def _values(path: Path, name: Any) -> np.ndarray:
    return _load(path)[name].values


def _load(path: Path) -> xr.Dataset:
    return _loaded(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _loaded(path: Path, version: int) -> xr.Dataset:
    """VTK reads a file whole, so the last one is kept for its other arrays."""
    blocks = [_dataset(file) for file in blocks_of(path)]
    return assembled(blocks) if len(blocks) > 1 else blocks[0]


def _dataset(path: Path) -> xr.Dataset:
    with path.open("rb") as file:
        head = file.read(4096)
    grid = _grid(path, head)
    from vtkmodules.util.numpy_support import vtk_to_numpy

    def arrays(holder: Any) -> dict[str, np.ndarray]:
        found = filter(None, map(holder.GetArray, range(holder.GetNumberOfArrays())))
        named = {array.GetName() or "data": np.array(vtk_to_numpy(array)) for array in found}
        return {name: values for name, values in named.items() if not name.startswith("vtk")}

    first, last = np.reshape(grid.GetExtent(), (3, 2)).T
    sizes = dict(zip("xyz", (last - first + 1).tolist(), strict=True))
    dims = [dim for dim in "zyx" if sizes[dim] > 1]
    points, cells = arrays(grid.GetPointData()), arrays(grid.GetCellData())
    corners = [f"{dim}_node" for dim in dims] if cells else dims
    dataset = xr.Dataset()
    for held, axes, fewer in ((cells, dims, 1), (points, corners, 0)):
        for name, values in held.items():
            shaped = values.reshape(*(sizes[dim] - fewer for dim in dims), -1)
            for i, label in enumerate(component_names(name, shaped.shape[-1])):
                dataset[f"{label}_node" if label in dataset else label] = axes, shaped[..., i]
    for dim, corner in zip(dims, corners, strict=True):
        axis = "xyz".index(dim)
        if grid.IsA("vtkRectilinearGrid"):
            nodes = np.array(vtk_to_numpy(getattr(grid, f"Get{dim.upper()}Coordinates")()))
        elif grid.IsA("vtkImageData"):
            steps = np.arange(first[axis], last[axis] + 1)
            nodes = grid.GetOrigin()[axis] + grid.GetSpacing()[axis] * steps
        else:
            continue
        centres = xr.Variable(dim, (nodes[1:] + nodes[:-1]) / 2, encoding={EDGES: nodes})
        dataset.coords.update({dim: centres} if cells else {})
        dataset.coords.update({corner: nodes} if points else {})
    if (stated := title_time(path)) is not None:
        dataset["time"] = stated
    for name, values in arrays(grid.GetFieldData()).items():
        if values.size == 1:
            dataset["time" if name.lower() in ("time", "timevalue") else name] = values.item()
    return dataset


def title_time(path: Path) -> float | None:
    with path.open("rb") as file:
        stated = _TITLE_TIME.match(file.read(4096))
    return stated and float(stated[1])


def component_names(name: str, count: int) -> list[str]:
    if count in _COMPONENTS:
        return [component_name(name, index) for index in _COMPONENTS[count]]
    return [f"{name}_{i}" for i in range(count)]


def _grid(path: Path, head: bytes) -> Any:
    stated = re.search(rb'DIMENSIONS\s+([\d ]+)|WholeExtent="([-\d\s]+)', head)
    numbers = [int(word) for word in (stated[1] or stated[2]).split()] if stated else []
    sides = numbers if len(numbers) != 6 else np.diff(np.reshape(numbers, (3, 2))).ravel().tolist()
    if (points := math.prod(max(side, 1) for side in sides)) > MAX_FIELD_POINTS:
        raise DataError(
            f"Its VTK grid has {points:,} points, and the limit is {MAX_FIELD_POINTS:,}. Save a "
            "part of it."
        )
    if head.startswith(b"#"):
        reader = optional_module("vtkmodules.vtkIOLegacy", "vtk").vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    else:
        reader = optional_module("vtkmodules.vtkIOXML", "vtk").vtkXMLGenericDataObjectReader()
    reader.SetFileName(str(path))
    with raising_complaints():
        reader.Update()
    return reader.GetOutput()


@contextmanager
def raising_complaints(warnings: bool = True) -> Iterator[None]:
    """VTK prints what went wrong, and goes on with arrays that were never filled."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    before, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(before)
        vtkLogger.SetStderrVerbosity(verbosity)
    complaint = window.GetOutput().strip()
    if complaint := complaint if warnings else "".join(complaint.partition("ERROR")[1:]):
        raise ValueError(complaint.splitlines()[:2][-1])
