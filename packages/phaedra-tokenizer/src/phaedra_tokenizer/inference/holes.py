"""Fills holes smoothly, so that their edges cost the tokens around them little."""

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_tokenizer.grid import Periodic, Shape, extend, local_mean

_GROWN_PATCHES = 5
_SMOOTHING_STEPS = 40


def filled(fields: Tensor, patch: Shape, periodic: Periodic) -> tuple[Tensor, Tensor]:
    """[B, H, W] grown to whole patches and with its holes filled, and where it is real."""
    margins = (0, -fields.shape[2] % patch[1], 0, -fields.shape[1] % patch[0])
    fields = F.pad(fields, margins, value=torch.nan)
    valid = ~fields.isnan()
    return (fields if valid.all() else fill_holes(fields, patch, periodic)), valid


def fill_holes(fields: Tensor, patch: Shape, periodic: Periodic) -> Tensor:
    """Replaces NaN in [B, H, W] from nearby points only, so that tiles agree on the result."""
    holes, (rows, columns) = fields.isnan().to(fields.dtype), patch
    means = fields.unflatten(2, (-1, columns)).unflatten(1, (-1, rows)).nanmean((2, 4))
    coarse = extend(_grow(means, _GROWN_PATCHES, periodic).nan_to_num(), 1, periodic)
    far = F.interpolate(coarse[:, None], scale_factor=patch, mode="bilinear")
    near = _grow(fields, 2, periodic)
    current = previous = torch.where(near.isnan(), far[:, 0, rows:-rows, columns:-columns], near)
    # Descent with momentum on the bending energy carries the slope across each edge.
    for _ in range(_SMOOTHING_STEPS):
        bending = _laplacian(_laplacian(current, periodic), periodic).div_(24)
        step = (current - previous).mul_(0.85).sub_(bending).mul_(holes)
        current, previous = step.add_(current), current
    return current


def _grow(x: Tensor, steps: int, periodic: Periodic) -> Tensor:
    """Gives each NaN that has valid neighbours their mean, `steps` times over."""
    for _ in range(steps):
        if not (holes := x.isnan()).any():
            break
        known = torch.stack([x.nan_to_num(), (~holes).to(x.dtype)], 1)
        total, count = local_mean(known, periodic).unbind(1)
        x = torch.where(holes, total / count, x)
    return x


def _laplacian(x: Tensor, periodic: Periodic) -> Tensor:
    above, below = _neighbours(x, 1, periodic[0])
    left, right = _neighbours(x, 2, periodic[1])
    return (above + below).add_(left).add_(right).sub_(x, alpha=4)


def _neighbours(x: Tensor, dim: int, wraps: bool) -> tuple[Tensor, Tensor]:
    ends = x.narrow(dim, 0, 1), x.narrow(dim, -1, 1)
    wide = torch.cat([ends[wraps], x, ends[not wraps]], dim)
    return wide.narrow(dim, 0, x.shape[dim]), wide.narrow(dim, 2, x.shape[dim])
