"""Recognises the files in which solvers write meshes, and opens VTK's reader for one."""

import os
import re
from pathlib import Path
from typing import Any

import netCDF4

from phaedra_data.core.errors import DataError
from phaedra_data.core.regridding.mesh import check_mesh_size
from phaedra_data.ingest.formats.tree import optional_module

VTK, LEGACY, XDMF, EXODUS, VTKHDF = "VTK", "legacy VTK", "XDMF", "Exodus", "VTKHDF"
OPENFOAM = "OpenFOAM"
_HEAD_BYTES = 2**13
_SIGNATURES = {
    VTK: rb"\W*(?:<?[?!][^>]*>\s*)*<?VTKFile[^>]*type=.P?(?:UnstructuredGrid|PolyData)",
    LEGACY: rb"# vtk DataFile.*DATASET\s+(?i:UNSTRUCTURED_GRID|POLYDATA)",
    XDMF: rb"\W*<.*Xdmf.*<Topology[^>]*Type=.(?i:Tri|Quad|Tet|Hex|Poly|Mixed|Wedge|Pyr)",
}
_COUNTS = rb"""(?:NumberOf(?:Points|Cells|Polys)=["']\s*|^POINTS\s+|n(?:Cells|Points): ?)(\d+)"""
_OF_EXODUS = {"num_dim", "num_nodes", "num_elem", "num_el_blk"}


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_foam_case(folder: Path) -> bool:
    return any((folder / part / "constant/polyMesh").is_dir() for part in ("", "processor0"))


def is_steady(case: Path) -> bool:
    """True for an OpenFOAM case whose scheme in time is `steadyState`."""
    schemes = case / "system/fvSchemes"
    text = schemes.read_text(errors="replace") if schemes.is_file() else ""
    return bool(re.search(r"ddtSchemes\s*\{\s*default\s+steadyState", text))


def is_mesh_file(path: Path) -> bool:
    """For the formats in text or XML."""
    head = _head(path) if path.is_file() and os.access(path, os.R_OK) else b""
    return any(re.match(pattern, head, re.DOTALL) for pattern in _SIGNATURES.values())


def mesh_format(path: Path) -> str | None:
    """None for any other file. A mesh past the limit is refused by its header."""
    if path.is_dir():
        return OPENFOAM if is_foam_case(path) else None
    head = _head(path)
    if head.startswith((b"CDF", b"\x89HDF")):
        return _in_hdf(path, head)
    return next((k for k, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def _in_hdf(path: Path, head: bytes) -> str | None:
    if b"VTKHDF" in head:
        import h5py

        with h5py.File(path) as file:
            group = file.get("VTKHDF", file)
            if "Connectivity" in group and {"NumberOfConnectivityIds", "Points"} <= set(group):
                check_mesh_size(max(group[f"NumberOf{n}"][:].max() for n in ("Points", "Cells")))
                return VTKHDF
    if b"num_el" in head or re.fullmatch(r"\.(e|ex2|exo|exii)", path.suffix.lower()):
        with netCDF4.Dataset(path) as file:
            if set(file.dimensions) >= _OF_EXODUS:
                check_mesh_size(max(len(file.dimensions[n]) for n in ("num_nodes", "num_elem")))
                return EXODUS
    return None


def companions(path: Path) -> list[Path]:
    """The other files that reading this one opens."""
    if path.is_dir():
        walked = os.walk(path) if is_foam_case(path) else ()
        return [
            Path(folder, name)
            for folder, _, names in walked
            for name in names
            if re.match(r"constant|system|[-\d]", os.path.relpath(folder, path))
        ]
    if path.suffix.lower() not in (".xdmf", ".xmf") or not is_mesh_file(path):
        return []
    names = re.findall(r">\s*([^<>]+?):/?[^<>:]*</DataItem>", path.read_text(errors="replace"))
    return [path.parent / name for name in dict.fromkeys(names)]


def reader_for(path: Path, kind: str) -> Any:
    """It reads every array, and a mesh's points as the file numbers them."""
    stated = path / "constant/polyMesh/owner" if kind == OPENFOAM else path
    counts = re.findall(_COUNTS, _head(stated), re.MULTILINE) if stated.is_file() else []
    check_mesh_size(max(map(int, counts), default=0))
    module, name = {
        VTK: ("XML", "vtkXMLGenericDataObjectReader"),
        LEGACY: ("Legacy", "vtkDataSetReader"),
        EXODUS: ("Exodus", "vtkExodusIIReader"),
        VTKHDF: ("HDF", "vtkHDFReader"),
        OPENFOAM: ("Geometry", "vtkOpenFOAMReader"),
    }[kind]
    reader = getattr(optional_module(f"vtkmodules.vtkIO{module}", "vtk"), name)()
    reader.SetFileName(str(path / "system/controlDict" if kind == OPENFOAM else path))
    if kind == LEGACY:
        for arrays in ("Scalars", "Vectors", "Normals", "Tensors", "Fields"):
            getattr(reader, f"ReadAll{arrays}On")()
    if kind == OPENFOAM:
        _check_case(path)
        reader.CreateCellToPointOff()
    reader.UpdateInformation()
    if kind == EXODUS:
        reader.SetSqueezePoints(False)
        reader.ApplyDisplacementsOff()
        reader.GenerateObjectIdCellArrayOff()
        for arrays in (reader.NODAL, reader.ELEM_BLOCK, reader.GLOBAL):
            reader.SetAllArrayStatus(arrays, 1)
    if kind == OPENFOAM:
        reader.DisableAllPatchArrays()
        reader.SetPatchArrayStatus("internalMesh", 1)
        reader.DisableAllLagrangianArrays()
    return reader


def _check_case(case: Path) -> None:
    def times(folder: Path) -> set[str]:
        return {
            entry.name for entry in folder.glob("[0-9]*") if re.fullmatch(r"[\d.e+-]+", entry.name)
        }

    if times(case / "processor0") - times(case) or not (case / "constant/polyMesh").is_dir():
        raise DataError("It is a decomposed OpenFOAM case. Run reconstructPar in it first.")
    if not (case / "system/controlDict").is_file():
        raise DataError("It is an OpenFOAM case without system/controlDict. Copy that too.")
