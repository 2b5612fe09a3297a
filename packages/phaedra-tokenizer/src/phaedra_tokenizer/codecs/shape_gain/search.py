"""The longer search of efforts 2 and 3.

The encoder picks the last stage's digits for those before them, so these are often not the best
pair. Each trial gives scattered sites another code of the stage before the last, and keeps it
where the last stage then gets closer, at the site and around it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_tokenizer.codecs.fsq import to_digits
from phaedra_tokenizer.codecs.shape_gain.stages import Progress, SearchedStage, Stage
from phaedra_tokenizer.grid import Periodic, extend, local_mean

TRIALS = {2: 6, 3: 24}
# How much a code's cost counts against the error around its site, in choosing what to try.
COST_WEIGHT = 8.0
_PACKING_ROUNDS = 3


@dataclass
class Search:
    """`target` [B, h, w, points] is in units of `gain`."""

    last: SearchedStage
    target: Tensor
    valid: Tensor
    gain: Tensor
    periodic: Periodic
    rank: int

    def error(self, progress: Progress) -> Tensor:
        return (self.target - progress.detail) * self.valid

    def vary(self, stage: Stage, before: Progress, trials: int) -> Tensor:
        """The digits of `stage`, which comes before the last."""
        costs = stage.costs(before.state, self.error(before), self.valid, self.periodic)
        least, codes = costs.min(-1, keepdim=True)
        costs = (costs - least).scatter_(-1, codes, torch.inf)
        errors = self._judge(stage, before, codes)
        for _ in range(trials):
            cost, others = costs.min(-1, keepdim=True)
            promise = self._around(errors).clamp(min=1e-12).log() - COST_WEIGHT * cost[..., 0]
            tried = self._scattered(promise)
            costs.scatter_(-1, others, cost.masked_fill(tried[..., None], torch.inf))
            new_errors = self._judge(stage, before, torch.where(tried[..., None], others, codes))
            kept = tried & (self._around(new_errors - errors) < 0)
            codes = torch.where(kept[..., None], others, codes)
            errors = torch.where(self._largest(kept.float(), 1) > 0, new_errors, errors)
        return to_digits(codes[..., 0], stage.levels)

    def finish(self, before: Progress) -> tuple[Tensor, Progress]:
        """The last stage's digits, chosen again for what the decoder adds to the first choice."""
        error = self.error(before)
        digits = self.last.choose(before.state, error, self.valid, self.periodic)
        after = self.last(before, digits, self.periodic)
        error = error - (after.detail - after.draft) * self.valid
        digits = self.last.choose_by_absolute_error(before.state, error, self.valid)
        return digits, self.last(before, digits, self.periodic)

    def _judge(self, stage: Stage, before: Progress, codes: Tensor) -> Tensor:
        after = stage(before, to_digits(codes[..., 0], stage.levels), self.periodic)
        return (self.last.least_error(after.state, self.error(after), self.valid) * self.gain)[
            ..., 0
        ]

    def _around(self, x: Tensor) -> Tensor:
        return local_mean(x, self.periodic, self.rank)

    def _largest(self, x: Tensor, reach: int) -> Tensor:
        """Of the sites within `reach`."""
        x = extend(x, reach, self.periodic, rank=self.rank)
        for dim in range(-self.rank, 0):
            x = x.unfold(dim, 2 * reach + 1, 1).amax(-1)
        return x

    def _scattered(self, promise: Tensor) -> Tensor:
        """The most promising sites whose nearest neighbours do not overlap."""
        chosen = torch.zeros_like(promise, dtype=torch.bool)
        for _ in range(_PACKING_ROUNDS):
            chosen |= (promise == self._largest(promise, 2)) & (promise > -torch.inf)
            promise = promise.masked_fill(self._largest(chosen.float(), 2) > 0, -torch.inf)
        return chosen
