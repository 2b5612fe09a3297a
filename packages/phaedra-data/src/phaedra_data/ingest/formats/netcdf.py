"""NetCDF 3 and 4, through xarray."""

import warnings
from pathlib import Path

import netCDF4
import xarray as xr

from phaedra_data.ingest.formats.tree import UNDECODED, Tree, indexed


def read_netcdf(path: Path) -> Tree:
    groups = xr.open_groups(path, engine="netcdf4", **UNDECODED)
    return {name.strip("/"): _with_default_fills(indexed(group)) for name, group in groups.items()}


def _with_default_fills(dataset: xr.Dataset) -> xr.Dataset:
    """What was never written holds its type's default fill. Bytes have no value to spare for it."""
    bounds = {str(array.attrs.get("bounds")) for array in dataset.variables.values()}
    for name, array in dataset.data_vars.variables.items():
        wide_integer = array.dtype.kind in "iu" and array.dtype.itemsize > 1
        if wide_integer and array.ndim > 1 and name not in bounds:
            fill = array.dtype.type(netCDF4.default_fillvals[array.dtype.str[1:]])
            array.attrs.setdefault("_FillValue", fill)
    return dataset


def read_classic_netcdf(path: Path) -> Tree:
    """The NetCDF library reads zeros past the end of a cut-off file, where SciPy's reader fails."""
    from scipy.io import netcdf_file

    tree = read_netcdf(path)
    with path.open("rb") as file:
        readable_by_scipy = file.read(4) != b"CDF\x05"
    if tree[""].nbytes > path.stat().st_size:
        raise EOFError("it is shorter than its header says")
    if readable_by_scipy:
        with warnings.catch_warnings(action="ignore"):
            netcdf_file(path, mmap=True).close()
    return tree
