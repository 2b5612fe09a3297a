"""Opens a file of any known format, going by its first bytes and not by its name."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from phaedra_data.core.errors import DataError, Remark
from phaedra_data.ingest.formats import (
    arrays,
    geotiff,
    grib,
    hdf5,
    images,
    netcdf,
    vtk,
    zarr_stores,
)
from phaedra_data.ingest.formats.tree import Tree
from phaedra_data.ingest.formats.unread import unread_format

FORMATS = (
    "NetCDF, HDF5, Zarr, GRIB, GeoTIFF, PNG, JPEG, VTK, XDMF, Exodus, MATLAB, .npy, .npz or .pt"
)
SUFFIXES = {
    *(".nc", ".nc3", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf", ".hdf5", ".he5", ".zip", ".tar"),
    *(".grib", ".grib1", ".grib2", ".grb", ".grb2", ".tif", ".tiff", ".png", ".jpg", ".jpeg"),
    *(".mat", ".npy", ".npz", ".pt", ".pth", *vtk.SUFFIXES),
}
Reader = Callable[[Path], Tree]

_HEAD_BYTES = 2052
# HDF5 and GRIB may follow a header of the sender's own.
_SIGNATURES: dict[bytes, Reader] = {
    rb"MATLAB 7\.3": hdf5.read_matlab_hdf5,
    rb"MATLAB \d\.\d": arrays.read_matlab,
    rb"(?:.{512}|.{1024}|.{2048})?\x89HDF": hdf5.read_hdf5,
    rb"CDF[\x01\x02\x05]": netcdf.read_classic_netcdf,
    rb"\x93NUMPY": arrays.read_npy,
    rb"II[*+]\0|MM\0[*+]": geotiff.read_tiff,
    rb"\x89PNG|\xff\xd8\xff": images.read_picture,
    rb"\x80\x02\x8a\nl\xfc\x9cF": arrays.read_torch,
    vtk.SIGNATURE: vtk.read_vtk,
    rb"GRIB$|(?!PK|\x80).*GRIB...[\x01\x02]": grib.read_grib,
}


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Names the file in any failure. Each library raises errors of its own on a damaged file."""
    try:
        yield
    except DataError as error:
        raise error.prefixed(str(name)) from error
    except (MemoryError, Warning):
        raise
    except FileNotFoundError as error:
        raise DataError(f"{error.filename or name} does not exist. Check the path.") from error
    except PermissionError as error:
        raise DataError(f"{name} may not be read. Change its permissions.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DataError(
            f"{name} could not be read, and may be cut off or corrupt ({cause}). "
            "Download or write it again."
        ) from error


def read_tree(path: Path) -> Tree:
    return _reader_for(path)(path)


def _reader_for(path: Path) -> Reader:
    if path.is_dir():
        return zarr_stores.read_zarr
    head = _head(path)
    reader = _signed_reader(head)
    if head.startswith(b"PK") and path.suffix.lower() != ".xlsx":
        reader = _zip_reader(path)
    if reader:
        return reader
    if not head:
        raise DataError("It is empty. Download or write it again.")
    if known := unread_format(path, head):
        name, remedy = known
        raise DataError(f"It is {name}, and is not read. {remedy[0].upper()}{remedy[1:]}.")
    fault = "corrupt, or in" if path.suffix.lower() in SUFFIXES else "in"
    raise DataError(f"It is {fault} no known format. Save it as {FORMATS}.")


def is_other_format(path: Path) -> bool:
    """For suffixes with two meanings: .hdf may be HDF4, .cdf NASA's, and .zip any archive."""
    with reading(path):
        head = _head(path)
        if head.startswith(b"PK"):
            return _zip_reader(path) is None
    return not _signed_reader(head) and unread_format(path, head) is not None and b"\0" in head


def why_unread(path: Path) -> str:
    """For a file whose name does not say what it is. Empty if its first bytes show data."""
    try:
        head = _head(path) if path.is_file() else b""
    except OSError as error:
        return Remark(f"it could not be opened ({error.strerror})")
    if _signed_reader(head) not in (None, images.read_picture, arrays.read_torch):
        return ""
    name, remedy = unread_format(path, head) or ("in no format that is read", "")
    return Remark(f"it is {name}; {remedy}" if remedy and name != "text" else f"it is {name}")


def _zip_reader(path: Path) -> Reader | None:
    with zipfile.ZipFile(path) as archive:
        members = [Path(member).name for member in archive.namelist()]
    if "data.pkl" in members:
        return arrays.read_torch
    if set(members) & set(zarr_stores.MARKERS):
        return zarr_stores.read_zipped_zarr
    return arrays.read_npz if all(member.endswith(".npy") for member in members) else None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _signed_reader(head: bytes) -> Reader | None:
    return next((r for start, r in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
