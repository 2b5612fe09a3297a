"""What every reader returns: a tree of lazy xarray datasets, one for each group of the file."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from phaedra_data.core.attributes import plain
from phaedra_data.core.errors import DataError

Tree = dict[str, xr.Dataset]

# The name of an array that its file does not name, and the start of such an axis's name.
NAMELESS, UNNAMED = "<array>", "<axis>"
# Every format is decoded in one place, later. open_groups does not pass decode_cf=False on.
UNDECODED: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "cache"), False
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
            f"This format needs {name}, which did not load ({error}). "
            f'Install the extra, in a clone of the project: pip install ".[{extra}]"'
        ) from error
