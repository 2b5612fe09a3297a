"""Cuts a token grid into overlapping tiles, so that memory does not grow with the field."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import torch
from torch import Tensor

from phaedra_tokenizer.grid import Periodic, Shape


@dataclass(frozen=True)
class _Span:
    """Along one axis, in tokens: `window` is computed and `core` is kept."""

    window: range
    core: range
    wraps: bool


@dataclass(frozen=True)
class Tile:
    """Of arrays [B, H, W, ...]. `scale` is (1, 1) for tokens, and the patch's shape for points."""

    spans: tuple[_Span, ...]

    @property
    def periodic(self) -> Periodic:
        return tuple(span.wraps for span in self.spans)

    def window(self, x: Tensor, scale: Shape = (1, 1)) -> Tensor:
        """The part to compute on. It is short where the field ends inside a patch."""
        # Narrowing first keeps the copy that wrapping makes small.
        for axis in sorted(range(2), key=lambda axis: self._overhangs(axis, x, scale)):
            window, dim = self.spans[axis].window, axis + 1
            start, stop = window.start * scale[axis], window.stop * scale[axis]
            if self._overhangs(axis, x, scale):
                x = x.index_select(dim, torch.arange(start, stop, device=x.device) % x.shape[dim])
            else:
                x = x.narrow(dim, start, min(stop, x.shape[dim]) - start)
        return x

    def _overhangs(self, axis: int, x: Tensor, scale: Shape) -> bool:
        window = self.spans[axis].window
        return window.start < 0 or window.stop > math.ceil(x.shape[axis + 1] / scale[axis])

    def core(self, x: Tensor, scale: Shape = (1, 1)) -> Tensor:
        """A view of the part that this tile answers for."""
        rows, columns = (
            slice(span.core.start * n, span.core.stop * n)
            for span, n in zip(self.spans, scale, strict=True)
        )
        return x[:, rows, columns]

    def trim(self, computed: Tensor, scale: Shape = (1, 1)) -> Tensor:
        """Cuts a computed window down to the core."""
        rows, columns = (
            slice(
                (span.core.start - span.window.start) * n, (span.core.stop - span.window.start) * n
            )
            for span, n in zip(self.spans, scale, strict=True)
        )
        return computed[:, rows, columns]


def tiles(grid: Shape, periodic: Periodic, side: int, halo: int) -> Iterator[Tile]:
    """Windows of at most `side` tokens, each reaching `halo` tokens past its core."""
    rows, columns = (_spans(n, wraps, side, halo) for n, wraps in zip(grid, periodic, strict=True))
    return (Tile(spans) for spans in product(rows, columns))


def _spans(length: int, wraps: bool, side: int, halo: int) -> list[_Span]:
    if length <= side:
        return [_Span(range(length), range(length), wraps)]
    count = math.ceil(length / (side - 2 * halo))
    spans = []
    for start, stop in pairwise(length * i // count for i in range(count + 1)):
        first, last = start - halo, stop + halo
        window = range(first, last) if wraps else range(max(first, 0), min(last, length))
        spans.append(_Span(window, range(start, stop), wraps=False))
    return spans
