"""Stencils for the points beside a wall or an open edge, where the inner one does not hold.

Each side of an axis has one for every distance below the stencil's radius. They read a strip of
twice that width. Their weights are [sides, predicted, distances, inputs, width, *other taps].
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grid.padding import CONVOLUTIONS, with_margin


def both_ends(fields: Tensor, axis: int, width: int) -> Tensor:
    """Takes [B, sides, C, width, *other axes] of [B, C, *grid], each from its edge inwards."""
    across = fields.movedim(2 + axis, 2)
    return torch.stack([across[:, :, :width], across[:, :, -width:].flip(2)], 1)


def strips(fields: Tensor, axis: int, radius: int, periodic: Sequence[bool]) -> Tensor:
    """What the stencils read: both ends, with margins along the other axes."""
    others = [wraps for other, wraps in enumerate(periodic) if other != axis]
    return with_margin(both_ends(fields, axis, 2 * radius), radius, others)


def edge_change(fields: Tensor, weights: Tensor, axis: int, periodic: Sequence[bool]) -> Tensor:
    """The change [B, predicted, *grid], which is zero away from the ends of `axis`."""
    radius, read = weights.shape[2], strips(fields, axis, weights.shape[2], periodic)
    changes = CONVOLUTIONS[len(periodic)](read.flatten(1, 2), weights.flatten(0, 2), groups=2)
    first, last = changes[:, :, 0].unflatten(1, weights.shape[:3]).unbind(1)
    middle = fields.shape[2 + axis] - 2 * radius
    first = F.pad(first, (0, 0) * (len(periodic) - 1) + (0, middle))
    return torch.cat([first, last.flip(2)], 2).movedim(2, 2 + axis)
