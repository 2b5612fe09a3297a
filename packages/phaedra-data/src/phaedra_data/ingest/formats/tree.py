"""What every reader returns: a tree of lazy xarray datasets, one for each group of the file."""

import importlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from phaedra_data.core.attributes import plain
from phaedra_data.core.errors import DataError
from phaedra_data.core.limits import MAX_FRAMES

Tree = dict[str, xr.Dataset]

# The name of an array that its file does not name, and the start of such an axis's name.
NAMELESS, UNNAMED = "<array>", "<axis>"
# The attribute of a stand-in for something that is not read, which holds the reason.
LEFT_OUT = "<left out>"
# A format's own fill value is a hole from this size on. A smaller one, such as 0, is a value.
SMALLEST_FLAG = 999
# Every format is decoded in one place, later. open_groups does not pass decode_cf=False on.
UNDECODED: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "cache", "create_default_indexes"), False
)


class _LazyArray(BackendArray):
    def __init__(self, open_array: Callable[[], Any], shape: tuple[int, ...], dtype: Any) -> None:
        self.open_array, self.shape, self.dtype = open_array, shape, np.dtype(dtype)

    def __getitem__(self, key: Any) -> Any:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        # A copy, so that a mapped file is released and its pages do not pile up in memory.
        return np.array(self.open_array()[key])


def unnamed_dims(name: str, count: int) -> list[str]:
    return [f"{UNNAMED}{name}{i}" for i in range(count)]


def lazy_variable(
    name: str,
    open_array: Callable[[], Any],
    like: Any,
    attrs: Mapping[str, Any] | None = None,
    chunks: tuple[int, ...] | None = None,
) -> xr.Variable:
    """An array with the shape and dtype of `like`, which calls `open_array` for each read.

    `chunks` is the smallest block that can be read without waste.
    """
    data = indexing.LazilyIndexedArray(_LazyArray(open_array, tuple(like.shape), like.dtype))
    dims = unnamed_dims(name, len(like.shape))
    encoding = {"preferred_chunks": dict(zip(dims, chunks, strict=True))} if chunks else {}
    # HDF5 often wraps a single number, such as a scale factor, in an array.
    bare = {
        k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in plain(attrs or {}).items()
    }
    return xr.Variable(dims, data, bare, encoding)


class _Derived:
    def __init__(self, read: Callable[..., np.ndarray], dims: list[str], dtype: Any) -> None:
        self.read, self.dims, self.dtype = read, dims, dtype

    def __call__(self) -> "_Derived":
        return self

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        spans = (k if isinstance(k, slice) else slice(k, k + 1 or None) for k in key)
        block = np.asarray(self.read(dict(zip(self.dims, spans, strict=True))), self.dtype)
        return block[tuple(slice(None) if isinstance(k, slice) else 0 for k in key)]


def derived_variable(
    read: Callable[[dict[str, slice]], np.ndarray],
    sizes: Mapping[Any, int],
    dtype: Any,
    attrs: Mapping[str, Any] | None = None,
    like: xr.Variable | None = None,
) -> xr.Variable:
    """A lazy array whose blocks `read` computes, from a slice for each axis. It must pickle.

    It is read in the chunks of the array `like`.
    """
    shape, dims = tuple(sizes.values()), list(sizes)
    data = indexing.LazilyIndexedArray(_LazyArray(_Derived(read, dims, dtype), shape, dtype))
    chunks = like.encoding.get("preferred_chunks", {}) if like is not None else {}
    return xr.Variable(dims, data, attrs, {"preferred_chunks": dict(chunks)})


def mapped(array: xr.Variable, function: Callable[[np.ndarray], np.ndarray]) -> xr.Variable:
    """Applies a function to each value, lazily. The result is in floats."""
    read, dtype = partial(_read_mapped, array, function), np.result_type(array.dtype, np.float32)
    return derived_variable(read, array.sizes, dtype, array.attrs, like=array)


def _read_mapped(array: xr.Variable, function: Any, key: dict[str, slice]) -> np.ndarray:
    return function(array.isel(key).values)


def left_out(reason: str) -> xr.Variable:
    return xr.Variable((), "", {LEFT_OUT: reason})


def within_limits(dataset: xr.Dataset) -> xr.Dataset:
    """Stand-ins replace the arrays with an endless axis, before anything is read of them."""
    for dim, size in dict(dataset.sizes).items():
        if size > MAX_FRAMES:
            reason = (
                f"it has an axis of {size:,} entries, and the limit on frames or any other axis is "
                f"{MAX_FRAMES:,}; save it in parts"
            )
            names = [name for name, array in dataset.data_vars.items() if dim in array.dims]
            dataset = dataset.drop_dims([dim]).assign(dict.fromkeys(names, left_out(reason)))
    return dataset


def indexed(dataset: xr.Dataset) -> xr.Dataset:
    """For a file that was opened without indexes, which xarray loads whole."""
    dataset = within_limits(dataset)
    return dataset.assign_coords(
        {d: dataset.variables[d] for d in dataset.sizes if d in dataset.coords}
    )


def with_dims(variable: xr.Variable, dims: Any) -> xr.Variable:
    """The same lazy array under other axis names."""
    renamed = variable.to_base_variable().copy(deep=False)
    renamed.dims = tuple(dims)
    chunks = variable.encoding.get("preferred_chunks", {})
    pairs = zip(variable.dims, dims, strict=True)
    renamed.encoding["preferred_chunks"] = {new: chunks[old] for old, new in pairs if old in chunks}
    return renamed


def template(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A stand-in of any shape that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def optional_module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, RuntimeError) as error:
        raise DataError(
            f"Reading {extra.upper()} needs {name}, which did not load ({error}). "
            f'Install the extra, in a clone of the project: pip install ".[{extra}]"'
        ) from error
