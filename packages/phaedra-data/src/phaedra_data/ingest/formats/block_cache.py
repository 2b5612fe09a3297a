"""Reads single fields out of lazy arrays, without decompressing a chunk again for each of them."""

import math
from typing import Any

import numpy as np
import xarray as xr

BLOCK_BYTES = 2**27
# Each read through xarray costs about as much as a megabyte does, so a scan in order reads ahead.
AHEAD_BYTES = 2**21


class BlockCache:
    """Keeps the last block of each variable. Memory does not grow with the length of a source."""

    def __init__(self) -> None:
        self._blocks: dict[str, tuple[xr.Variable, dict[str, slice], np.ndarray]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCache, ()

    def field(
        self, name: str, array: xr.Variable, index: dict[str, int], space: tuple[str, ...]
    ) -> np.ndarray:
        """The field at `index`, whose axes are listed from the slowest to change to the fastest."""
        held, spans, block = self._blocks.get(name, (None, {}, np.empty(0)))
        if held is not array or not all(s.start <= index[d] < s.stop for d, s in spans.items()):
            self._blocks.pop(name, None)
            del block
            in_order = held is array and all(
                index[d] in (0, span.start, span.stop) for d, span in spans.items()
            )
            spans = _block_around(array, index, AHEAD_BYTES * in_order)
            block = array.isel(spans).values
            self._blocks[name] = array, spans, block
        field = block[
            tuple(index[d] - spans[d].start if d in index else slice(None) for d in array.dims)
        ]
        stored = [dim for dim in array.dims if dim in space]
        return field.transpose([stored.index(dim) for dim in space])


def _block_around(array: xr.Variable, index: dict[str, int], ahead: int) -> dict[str, slice]:
    chunks = array.encoding.get("preferred_chunks", {})
    last_spatial = max(i for i, dim in enumerate(array.dims) if dim not in index)
    extents, inside_a_chunk = {}, False
    for dim in index:
        size = array.sizes[dim]
        # Without chunks, an axis stored after the spatial ones is spread over the whole field.
        chunk = min(chunks.get(dim, size if array.get_axis_num(dim) > last_spatial else 1), size)
        extents[dim] = size if inside_a_chunk else chunk
        inside_a_chunk |= chunk > 1
    field_bytes = array.nbytes // math.prod(array.sizes[dim] for dim in index)
    room, wanted = max(1, BLOCK_BYTES // field_bytes), ahead // field_bytes
    for dim in reversed(index):
        extents[dim] = min(extents[dim] * max(1, wanted // extents[dim]), array.sizes[dim])
        wanted //= extents[dim]
        extents[dim] = min(extents[dim], room)
        room //= extents[dim]
    return {d: slice(i - i % extents[d], i - i % extents[d] + extents[d]) for d, i in index.items()}
