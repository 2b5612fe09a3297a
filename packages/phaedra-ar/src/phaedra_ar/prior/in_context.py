"""The prior of an unknown source: a stencil that is fitted to each context.

The network then corrects a linear prior in pretraining, as it will in fine-tuning.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grid.holes import fill_holes, grid_mean
from phaedra_ar.grid.padding import CONVOLUTIONS, per_channel, with_margin
from phaedra_ar.grid.poles import Poles
from phaedra_ar.prior.base import Estimate
from phaedra_ar.prior.ridge import NormalEquations
from phaedra_ar.prior.stencil import widest_radius
from phaedra_tokenizer.inference.precision import full_precision

# Of a field's deviation: the change that is assumed when one frame is all that is known.
_ASSUMED_CHANGE = 0.3
_LEAST_CHANGE = 1e-3
_MOST_WEIGHTS, _FITTED_POINTS = 108, 2048
# As a share of the change. The fit allows for white noise of this size on its inputs.
_ASSUMED_NOISE = 0.03


@dataclass
class InContextPrior:
    """Its scales are those of the context's last change."""

    context: int
    conserved: Sequence[int] = ()
    forcings: Sequence[int] = ()
    poles: Poles | None = None
    reverts: bool = False

    def filled(self, context: Tensor, periodic: Sequence[bool]) -> Tensor:
        return fill_holes(context, periodic)

    def moved(self, context: Tensor, periodic: Sequence[bool]) -> Tensor:
        return context

    def cell_sizes(self, like: Tensor) -> Tensor:
        return like.new_ones(like.shape[2:])

    def __call__(
        self, context: Tensor, givens: Tensor, parameters: Tensor, periodic: Sequence[bool]
    ) -> Estimate:
        count, rank = givens.shape[1], len(periodic)
        if context.shape[1] == 1:
            scale = torch.full_like(grid_mean(context[:, 0], rank), _ASSUMED_CHANGE)
            return Estimate(None, scale, scale[:, count:])
        squares = grid_mean((context[:, -1] - context[:, -2]).detach().square(), rank)
        scale = (squares + 0.01 * squares.mean(1, keepdim=True) + _LEAST_CHANGE**2).sqrt()
        # A stencil's weights cancel to a small sum, which fewer digits would lose.
        with full_precision(context.device):
            change = _expected_change(context, count, scale, periodic)
        return Estimate(change, scale, scale[:, count:])


def _expected_change(
    context: Tensor, givens: int, scale: Tensor, periodic: Sequence[bool]
) -> Tensor:
    """Each frame's change is regressed on the frame before it, and on that one's change."""
    rank, changes = len(periodic), context.diff(dim=1)
    inputs = torch.cat([context[:, 1:], changes], 2) if context.shape[1] > 2 else context
    radius = widest_radius(inputs.shape[2], rank, _MOST_WEIGHTS)
    wide = with_margin(inputs, radius, periodic)
    targets = changes[:, 1 - inputs.shape[1] :, givens:]
    weights = _fitted(wide[:, :-1], targets, scale, 2 * radius + 1).to(wide.dtype)
    stencils = weights[..., :-1].reshape(-1, inputs.shape[2], *[2 * radius + 1] * rank)
    near = CONVOLUTIONS[rank](wide[:, -1].flatten(0, 1)[None], stencils, groups=len(context))
    return near.view_as(targets[:, 0]) + per_channel(weights[..., -1], rank)


@torch.no_grad()
def _fitted(wide: Tensor, targets: Tensor, scale: Tensor, taps: int) -> Tensor:
    """Fits [B, predicted, weights and a constant] to [B, T, inputs or predicted, *grid]."""
    size, rank = targets.shape[3:], targets.ndim - 3
    stride = math.ceil((targets.shape[1] * math.prod(size) / _FITTED_POINTS) ** (1 / rank))
    # An even stride would see only one place in the tokenizer's patches.
    stride += stride % 2 == 0
    for dim in range(3, 3 + rank):
        wide, targets = wide.unfold(dim, taps, stride), targets.unfold(dim, 1, stride)[..., 0]
    design = wide.movedim(2, 2 + rank).flatten(2 + rank).flatten(1, 1 + rank)
    wanted = targets.movedim(2, -1).flatten(1, -2)
    noise = _ASSUMED_NOISE * scale.flatten(1).square().mean(1).sqrt()[:, None, None]
    equations = NormalEquations.of(F.pad(design, (0, 1), value=1.0), wanted)
    return equations.solve(noise, samples_a_weight=10).mT
