"""Opens a file of any known format, going by its first bytes and not by its name."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from phaedra_data.core.errors import DataError
from phaedra_data.ingest.formats import arrays, hdf5, images, netcdf, zarr_stores
from phaedra_data.ingest.formats.tree import Tree

FORMATS = "NetCDF, HDF5, Zarr, GRIB, GeoTIFF, PNG, JPEG, MATLAB, .npy, .npz or .pt"
Reader = Callable[[Path], Tree]

_SIGNATURES: dict[bytes | tuple[bytes, ...], Reader] = {
    b"\x89HDF": hdf5.read_hdf5,
    b"CDF": netcdf.read_classic_netcdf,
    b"MATLAB 7.3": hdf5.read_matlab_hdf5,
    b"MATLAB": arrays.read_matlab,
    b"\x93NUMPY": arrays.read_npy,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): images.read_tiff,
    (b"\x89PNG", b"\xff\xd8\xff"): images.read_picture,
    b"\x80\x02\x8a\nl\xfc\x9cF": arrays.read_torch,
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
    with path.open("rb") as file:
        head = file.read(1024)
    for signature, reader in _SIGNATURES.items():
        if head.startswith(signature):
            return reader
    if head.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            members = [Path(member).name for member in archive.namelist()]
        if "data.pkl" in members:
            return arrays.read_torch
        if set(members) & set(zarr_stores.MARKERS):
            return zarr_stores.read_zipped_zarr
        if all(member.endswith(".npy") for member in members):
            return arrays.read_npz
        raise DataError("It is a zip archive. Unpack it, and name the files inside.")
    # Both may follow a header of the sender's own.
    if head[512:516] == b"\x89HDF":
        return hdf5.read_hdf5
    if b"GRIB" in head:
        return netcdf.read_grib
    if not head:
        raise DataError("It is empty. Download or write it again.")
    if head.startswith(b"version https://git-lfs"):
        raise DataError("It is a Git LFS pointer, not the data. Run git lfs pull.")
    raise DataError(f"It is corrupt, or in no known format. Save it as {FORMATS}.")
