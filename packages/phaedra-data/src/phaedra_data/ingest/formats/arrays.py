"""Files of bare arrays: NumPy, PyTorch and MATLAB v5. None of them is allowed to run code."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.ingest.formats.scratch import scratch_folder
from phaedra_data.ingest.formats.tree import NAMELESS, Tree, lazy_variable, template


def _mapped(name: str, path: Path) -> xr.Variable:
    open_array = partial(np.load, path, mmap_mode="r", allow_pickle=False)
    try:
        array = open_array()
    except ValueError as error:
        if "objects" not in str(error):
            raise
        raise DataError(
            "It holds pickled Python objects, which could run code. Save plain arrays."
        ) from None
    fortran = array.flags.f_contiguous and array.ndim > 2
    return lazy_variable(name, open_array, array, chunks=array.shape if fortran else None)


def read_npy(path: Path) -> Tree:
    return {"": xr.Dataset({NAMELESS: _mapped(NAMELESS, path)})}


def read_npz(path: Path) -> Tree:
    """Unpacked first: that verifies the checksums, and lets large arrays be read in parts."""
    folder, arrays = scratch_folder(), {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name, file = member.removesuffix(".npy"), Path(archive.extract(member, folder))
            try:
                arrays[name] = _mapped(name, file)
            except DataError:
                arrays[name] = xr.Variable((), "pickled objects")
    return {"": xr.Dataset(arrays)}


def _load_tensors(path: Path) -> dict[str, Any]:
    import torch

    def leaves(name: str, item: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(item, Mapping | list | tuple):
            for key, child in item.items() if isinstance(item, Mapping) else enumerate(item):
                yield from leaves(f"{name}/{key}".strip("/"), child)
        else:
            yield name or NAMELESS, item.detach() if isinstance(item, torch.Tensor) else item

    try:
        contents = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise DataError(
            "It holds pickled objects other than tensors, which could run code. "
            "Save a tensor, or a dict of tensors."
        ) from None
    return dict(leaves("", contents))


@dataclass
class _Tensor:
    path: Path
    name: str

    def __call__(self) -> "_Tensor":
        return self

    def __getitem__(self, key: Any) -> np.ndarray:
        return _as_numpy(_load_tensors(self.path)[self.name][key])


def _as_numpy(tensor: Any) -> np.ndarray:
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()


def read_torch(path: Path) -> Tree:
    tree: Tree = {"": xr.Dataset()}
    for name, item in _load_tensors(path).items():
        group, _, leaf = name.rpartition("/")
        dataset = tree.setdefault(group, xr.Dataset())
        if hasattr(item, "new_empty"):
            like = template(item.shape, _as_numpy(item.new_empty(0)).dtype)
            dataset[leaf] = lazy_variable(name, _Tensor(path, name), like, chunks=like.shape)
        else:
            dataset.attrs[leaf] = item
    return tree


def _load_matlab(path: Path, name: str) -> np.ndarray:
    from scipy.io import loadmat

    top, *fields = name.split("/")
    item = loadmat(path, variable_names=[top])[top]
    for field in fields:
        item = item[field].item()
    return item


def read_matlab(path: Path) -> Tree:
    from scipy.io import whosmat

    arrays = {}

    def add(name: str, item: Any) -> None:
        if isinstance(item, np.ndarray) and item.dtype.names and item.size == 1:
            for field in item.dtype.names:
                add(f"{name}/{field}", item[field].item())
        elif isinstance(item, np.ndarray) and item.dtype.kind in "biufc":
            load = partial(_load_matlab, path, name)
            arrays[name] = lazy_variable(name, load, item, chunks=item.shape)
        else:
            arrays[name] = xr.Variable((), "no plain numbers")

    # Each is loaded once here, since the file's index does not say which arrays are complex.
    for name, _, _ in whosmat(path):
        add(name, _load_matlab(path, name))
    return {"": xr.Dataset(arrays)}
