"""Mixes an untrained forecast's first step with linear extrapolation and persistence.

The model first predicts the newest true frame from those before it. The two plain guesses then get
the shares that would have mended that prediction best.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from phaedra_ar.batch import Conditions
from phaedra_ar.prior.ridge import NormalEquations
from phaedra_ar.step import DraftStep, Stepped

# A rehearsal from fewer frames than three says little of the draft from all of them.
FEWEST_FRAMES = 4
# As a share of each guess's own term, so that one lucky frame does not decide.
_RIDGE = 0.3


@dataclass(frozen=True)
class HedgedStep:
    """Wraps the step of an unknown source. Its state also says whether to hedge the next step."""

    step: DraftStep

    def start(self, context: Tensor) -> tuple[Tensor, bool]:
        return context, context.shape[1] >= FEWEST_FRAMES

    def noises(self, context: Tensor, seeds: Sequence[int]) -> Iterator[Tensor]:
        return self.step.noises(context, seeds)

    def __call__(self, state: Any, conditions: Conditions, noise: Tensor | None = None) -> Stepped:
        (context, hedges), count = state, len(self.step.dynamics.layout.givens)
        after, fields, draft = self.step(context, conditions, noise)
        if hedges:
            rehearsal = self.step(context[:, :-1], conditions).fields
            fields = self.step.physics.bounded(hedged(fields, rehearsal, context[:, :, count:]))
            after = after.clone()
            after[:, -1, count:] = fields
        # Later steps have no true frame to rehearse on.
        return Stepped((after, False), fields, draft)


def hedged(draft: Tensor, rehearsal: Tensor, frames: Tensor) -> Tensor:
    """`rehearsal` is the draft of the newest of `frames` [B, T, C, *grid], from those before it."""
    tried = _towards_guesses(rehearsal, frames[:, :-1]).flatten(2, -2)
    missed = (frames[:, -1] - rehearsal).nan_to_num().flatten(2)[..., None]
    # Each guess is scaled to a mean square of 1, so that one penalty suits both.
    sizes = tried.square().mean(-2, keepdim=True).sqrt().clamp(min=1e-9)
    weights = NormalEquations.of(tried / sizes, missed).solve(_RIDGE**0.5, samples_a_weight=0)
    shares = (weights.to(draft) / sizes.mT).clamp(min=0)
    shares = shares / shares.sum(-2, keepdim=True).clamp(min=1)
    return draft + (_towards_guesses(draft, frames).flatten(2, -2) @ shares).view_as(draft)


def _towards_guesses(draft: Tensor, frames: Tensor) -> Tensor:
    """The changes to linear extrapolation and to persistence, [B, C, *grid, 2]. Holes get 0."""
    before, last = frames[:, -2], frames[:, -1]
    return (torch.stack([2 * last - before, last], -1) - draft[..., None]).nan_to_num()
