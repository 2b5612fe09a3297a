"""Plain HDF5 through h5py, and MATLAB v7.3, which is HDF5 with every axis order reversed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.backends import CachingFileManager

from phaedra_data.core.attributes import plain
from phaedra_data.core.limits import MAX_FRAMES
from phaedra_data.ingest.formats.netcdf import read_netcdf
from phaedra_data.ingest.formats.tree import SMALLEST_FLAG, Tree, lazy_variable, template, with_dims

# The key in an array's encoding of each axis's label and the path of its first scale.
AXIS_SCALES = "axis_scales"
_NOT_NUMBERS = (b"char", b"cell", b"struct", b"string")


@dataclass
class _Array:
    file: CachingFileManager[Any]
    path: str
    reversed_axes: bool

    def __call__(self) -> "_Array":
        return self

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        array = self.file.acquire()[self.path]
        return np.transpose(array[key[::-1]]) if self.reversed_axes else array[key]


def read_hdf5(path: Path, matlab: bool = False) -> Tree:
    manager = CachingFileManager(h5py.File, path, mode="r")
    file = manager.acquire()
    tree: Tree = {}
    netcdf = "_NCProperties" in file.attrs or any(
        "_Netcdf4Dimid" in a.attrs for a in file.values() if a
    )
    if netcdf:
        manager.close()
        return read_netcdf(path)

    def visit(name: str, group: h5py.Group) -> None:
        if not isinstance(group, h5py.Group) or name.startswith("#"):
            return
        arrays = {
            key: _variable(manager, array, matlab)
            for key, array in group.items()
            if isinstance(array, h5py.Dataset)
            and array.shape is not None
            and array.attrs.get("MATLAB_class", b"") not in _NOT_NUMBERS
        }
        tree[name] = xr.Dataset(arrays, attrs=plain(dict(group.attrs)))

    visit("", file)
    file.visititems(visit)
    return tree


def _variable(manager: CachingFileManager[Any], array: h5py.Dataset, matlab: bool) -> xr.Variable:
    order = slice(None, None, -1 if matlab else 1)
    complex_pair = array.dtype.names == ("real", "imag")
    like = template(array.shape[order], complex if complex_pair else array.dtype)
    attrs = {k: v for k, v in array.attrs.items() if not k.endswith("_LIST")}
    if (
        array.dtype.kind in "iuf"
        and array.ndim > 1
        and abs(float(array.fillvalue)) >= SMALLEST_FLAG
    ):
        attrs.setdefault("_FillValue", array.fillvalue)
    reader = _Array(manager, array.name, matlab)
    variable = lazy_variable(array.name, reader, like, attrs, array.chunks and array.chunks[order])
    if array.is_scale and array.ndim == 1 and array.size <= MAX_FRAMES:
        return with_dims(variable, [Path(array.name).name])
    scales = [(axis.label, axis[0].name.strip("/") if len(axis) else "") for axis in array.dims]
    variable.encoding[AXIS_SCALES] = scales
    labels = [Path(scale).name or label for label, scale in scales]
    return (
        with_dims(variable, labels) if all(labels) and len(set(labels)) == array.ndim else variable
    )


def read_matlab_hdf5(path: Path) -> Tree:
    return read_hdf5(path, matlab=True)
