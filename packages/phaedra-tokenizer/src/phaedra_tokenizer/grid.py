"""Periodic and open edges of a grid."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.errors import TokenizerError

# One entry for each axis. Codecs work on planes, so theirs have two.
Periodic = tuple[bool, ...]
Shape = tuple[int, ...]
OPEN: Periodic = (False, False)


def as_periodic(periodic: bool | Sequence[bool], rank: int = 2) -> Periodic:
    flags = np.asarray(periodic)
    if flags.dtype.kind not in "biu" or flags.shape not in ((), (rank,)):
        raise TokenizerError(
            f"periodic must be one flag or one for each axis of a grid of rank {rank}, got "
            f"{periodic!r}."
        )
    return tuple(map(bool, np.broadcast_to(flags, rank)))


def plane_shape(side: int, rank: int) -> tuple[int, int]:
    """A square, or for lines one row of it."""
    return side if rank > 1 else 1, side


def wrap(x: Tensor, dim: int, margin: int) -> Tensor:
    """Circular padding. Faster than `F.pad`, and right when the axis is shorter than the margin."""
    size = x.shape[dim]
    if size < margin:
        return x.index_select(dim, torch.arange(-margin, size + margin, device=x.device) % size)
    return torch.cat([x.narrow(dim, size - margin, margin), x, x.narrow(dim, 0, margin)], dim)


def extend(
    x: Tensor, margin: int, periodic: Periodic, linear: bool = False, rank: int = 2
) -> Tensor:
    """Pads the last `rank` axes. An open edge repeats its value or, if `linear`, its slope."""
    for dim in range(-rank, 0):
        if periodic[dim]:
            x = wrap(x, dim, margin)
            continue
        first, last = x.narrow(dim, 0, 1), x.narrow(dim, -1, 1)
        before, after = [first] * margin, [last] * margin
        if linear and x.shape[dim] > 1:
            rise, fall = first - x.narrow(dim, 1, 1), last - x.narrow(dim, -2, 1)
            before = [first + k * rise for k in range(margin, 0, -1)]
            after = [last + k * fall for k in range(1, margin + 1)]
        x = torch.cat([*before, x, *after], dim)
    return x


def local_mean(x: Tensor, periodic: Periodic, rank: int = 2) -> Tensor:
    """The mean of each point of [..., H, W] and its nearest neighbours."""
    return F.avg_pool2d(extend(x, 1, periodic, rank=rank), plane_shape(3, rank), 1)


class GridConv(nn.Conv2d):
    """A same-size convolution of [B, C, H, W] that wraps periodic axes and zero-pads the others."""

    def forward(self, x: Tensor, periodic: Periodic = OPEN) -> Tensor:
        padding = [side // 2 for side in self.kernel_size]
        for axis, wraps in enumerate(periodic):
            if wraps and padding[axis]:
                x, padding[axis] = wrap(x, 2 + axis, padding[axis]), 0
        return F.conv2d(x, self.weight, self.bias, padding=padding, groups=self.groups)
