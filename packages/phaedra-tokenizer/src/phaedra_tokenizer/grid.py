"""Periodic and open edges of a grid."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.errors import TokenizerError

Periodic = tuple[bool, bool]
OPEN: Periodic = (False, False)


def as_periodic(periodic: bool | Sequence[bool]) -> Periodic:
    flags = np.asarray(periodic)
    if flags.dtype.kind not in "biu" or flags.shape not in ((), (2,)):
        raise TokenizerError(f"periodic must be one flag or one for each axis, got {periodic!r}.")
    first, second = np.broadcast_to(flags, 2)
    return bool(first), bool(second)


def wrap(x: Tensor, dim: int, margin: int) -> Tensor:
    """Circular padding. Faster than `F.pad`, and right when the axis is shorter than the margin."""
    size = x.shape[dim]
    if size < margin:
        return x.index_select(dim, torch.arange(-margin, size + margin, device=x.device) % size)
    return torch.cat([x.narrow(dim, size - margin, margin), x, x.narrow(dim, 0, margin)], dim)


def extend(x: Tensor, margin: int, periodic: Periodic, linear: bool = False) -> Tensor:
    """Pads [..., H, W]. An open edge repeats its last value or, if `linear`, keeps its slope."""
    for dim, wraps in zip((-2, -1), periodic, strict=True):
        if wraps:
            x = wrap(x, dim, margin)
            continue
        inward = int(linear and x.shape[dim] > 1)
        first, last = x.narrow(dim, 0, 1), x.narrow(dim, -1, 1)
        rise, fall = first - x.narrow(dim, inward, 1), last - x.narrow(dim, -1 - inward, 1)
        before = [first + k * rise for k in range(margin, 0, -1)]
        x = torch.cat([*before, x, *(last + k * fall for k in range(1, margin + 1))], dim)
    return x


class GridConv(nn.Conv2d):
    """A same-size convolution of [B, C, H, W] that wraps periodic axes and zero-pads the others."""

    def forward(self, x: Tensor, periodic: Periodic = OPEN) -> Tensor:
        margin = self.kernel_size[0] // 2
        for dim, wraps in zip((2, 3), periodic, strict=True):
            x = wrap(x, dim, margin) if wraps else x
        padding = [0 if wraps else margin for wraps in periodic]
        return F.conv2d(x, self.weight, self.bias, padding=padding, groups=self.groups)
