"""Fills holes smoothly, so that their edges cost the tokens around them little."""

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_tokenizer.grid import Periodic, extend

_GROWN_PATCHES = 5
_SMOOTHING_STEPS = 40


def fill_holes(fields: Tensor, patch: int, periodic: Periodic) -> Tensor:
    """Replaces NaN in [B, H, W] from nearby points only, so that tiles agree on the result."""
    holes = fields.isnan()
    means = fields.unflatten(2, (-1, patch)).unflatten(1, (-1, patch)).nanmean((2, 4))
    coarse = extend(_grow(means, _GROWN_PATCHES, periodic).nan_to_num(), 1, periodic)
    far = F.interpolate(coarse[:, None], scale_factor=patch, mode="bilinear")
    near = _grow(fields, 2, periodic)
    filled = previous = torch.where(near.isnan(), far[:, 0, patch:-patch, patch:-patch], near)
    # Descent with momentum on the bending energy carries the slope across each edge.
    for _ in range(_SMOOTHING_STEPS):
        bending = _laplacian(_laplacian(filled, periodic), periodic)
        filled, previous = filled + holes * (0.85 * (filled - previous) - bending / 24), filled
    return filled


def _grow(x: Tensor, steps: int, periodic: Periodic) -> Tensor:
    """Gives each NaN that has valid neighbours their mean, `steps` times over."""
    for _ in range(steps):
        known = torch.stack([x.nan_to_num(), (~x.isnan()).to(x.dtype)], 1)
        total, count = F.avg_pool2d(extend(known, 1, periodic), 3, 1).unbind(1)
        x = torch.where(x.isnan(), total / count, x)
    return x


def _laplacian(x: Tensor, periodic: Periodic) -> Tensor:
    wide = extend(x, 1, periodic)
    return wide[:, :-2, 1:-1] + wide[:, 2:, 1:-1] + wide[:, 1:-1, :-2] + wide[:, 1:-1, 2:] - 4 * x
