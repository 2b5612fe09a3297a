"""What stands in for the linear path of an unknown source: a stencil fitted to each context.

The network then corrects a linear path in pretraining as it will in fine-tuning.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from phaedra_ar.grids import CONVOLUTIONS, grid_mean, per_channel, with_margin
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.networks.linear import Outline, widest_radius

# Of a field's deviation: the change that is assumed when one frame is all that is known.
_ASSUMED_CHANGE = 0.3
_LEAST_CHANGE = 1e-3
_MOST_WEIGHTS, _FITTED_POINTS = 108, 2048
# As a share of the change. The fit allows for white noise of this size on its inputs.
_ASSUMED_NOISE = 0.03


def outline_from_context(context: Tensor, layout: SequenceLayout) -> Outline:
    """The scales are those of the context's last change."""
    count = len(layout.givens)
    if context.shape[1] == 1:
        scale = torch.full_like(grid_mean(context[:, 0], layout.rank), _ASSUMED_CHANGE)
        return Outline(None, scale, scale[:, count:])
    squares = grid_mean((context[:, -1] - context[:, -2]).detach().square(), layout.rank)
    scale = (squares + 0.01 * squares.mean(1, keepdim=True) + _LEAST_CHANGE**2).sqrt()
    with torch.autocast(context.device.type, enabled=False):
        change = _expected_change(context, count, scale, layout.periodic)
    return Outline(change, scale, scale[:, count:])


def _expected_change(
    context: Tensor, givens: int, scale: Tensor, periodic: Sequence[bool]
) -> Tensor:
    """Each frame's change is regressed on the frame before it, and on that one's change."""
    rank, changes = len(periodic), context.diff(dim=1)
    inputs = torch.cat([context[:, 1:], changes], 2) if context.shape[1] > 2 else context
    radius = widest_radius(inputs.shape[2], rank, _MOST_WEIGHTS)
    wide, targets = (
        with_margin(inputs, radius, periodic),
        changes[:, 1 - inputs.shape[1] :, givens:],
    )
    weights = _fitted(wide[:, :-1], targets, scale, 2 * radius + 1).to(wide.dtype)
    stencils = weights[..., :-1].reshape(-1, inputs.shape[2], *[2 * radius + 1] * rank)
    near = CONVOLUTIONS[rank](wide[:, -1].flatten(0, 1)[None], stencils, groups=len(context))
    return near.view_as(targets[:, 0]) + per_channel(weights[..., -1], rank)


@torch.no_grad()
def _fitted(wide: Tensor, targets: Tensor, scale: Tensor, taps: int) -> Tensor:
    """[B, predicted, weights and a constant], from [B, T, inputs or predicted, *grid]."""
    size, rank = targets.shape[3:], targets.ndim - 3
    stride = math.ceil((targets.shape[1] * math.prod(size) / _FITTED_POINTS) ** (1 / rank))
    # An even stride would see only one place in the tokenizer's patches.
    stride += stride % 2 == 0
    for dim in range(3, 3 + rank):
        wide, targets = wide.unfold(dim, taps, stride), targets.unfold(dim, 1, stride)[..., 0]
    design = wide.movedim(2, 2 + rank).flatten(2 + rank).flatten(1, 1 + rank)
    design = torch.nn.functional.pad(design, (0, 1), value=1.0).double()
    wanted = targets.movedim(2, -1).flatten(1, -2)
    points, terms = design.shape[1:]
    # Few points for each weight call for more.
    variance = (_ASSUMED_NOISE * scale).square().flatten(1).mean(1) * max(1, 10 * terms / points)
    ridge = variance[:, None, None] * torch.eye(terms, device=design.device)
    gram, moments = design.mT @ design / points, design.mT @ wanted.double() / points
    factor, _ = torch.linalg.cholesky_ex(gram + ridge)
    return torch.cholesky_solve(moments, factor).mT
