"""Cuts a token grid into overlapping tiles, so that memory does not grow with the field."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import torch
from torch import Tensor

from phaedra_tokenizer.grid import Periodic


@dataclass(frozen=True)
class _Span:
    """Along one axis, in tokens: `window` is computed and `core` is kept."""

    window: range
    core: range
    wraps: bool


@dataclass(frozen=True)
class Tile:
    """`scale` in the methods is 1 for arrays of tokens, and the patch size for arrays of points."""

    spans: tuple[_Span, _Span]

    @property
    def periodic(self) -> Periodic:
        return self.spans[0].wraps, self.spans[1].wraps

    def window(self, x: Tensor, scale: int) -> Tensor:
        """The part of [H, W] to compute on. It is short where the field ends inside a patch."""
        inside_first = sorted(range(2), key=lambda dim: self._overhangs(dim, x, scale))
        for dim in inside_first:
            start, stop = self.spans[dim].window.start * scale, self.spans[dim].window.stop * scale
            if self._overhangs(dim, x, scale):
                x = x.index_select(dim, torch.arange(start, stop, device=x.device) % x.shape[dim])
            else:
                x = x.narrow(dim, start, min(stop, x.shape[dim]) - start)
        return x

    def _overhangs(self, dim: int, x: Tensor, scale: int) -> bool:
        window = self.spans[dim].window
        return window.start < 0 or window.stop > math.ceil(x.shape[dim] / scale)

    def core(self, x: Tensor, scale: int) -> Tensor:
        """A view of the part of [H, W] that this tile answers for."""
        rows, columns = (slice(s.core.start * scale, s.core.stop * scale) for s in self.spans)
        return x[rows, columns]

    def trim(self, computed: Tensor, like: Tensor, scale: int) -> Tensor:
        """Cuts a computed window down to the core `like`."""
        top, left = ((span.core.start - span.window.start) * scale for span in self.spans)
        return computed[top : top + like.shape[0], left : left + like.shape[1]]


def tiles(grid: tuple[int, int], periodic: Periodic, side: int, halo: int) -> Iterator[Tile]:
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
