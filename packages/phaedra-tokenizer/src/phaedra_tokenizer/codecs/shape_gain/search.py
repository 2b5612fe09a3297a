"""The choice of a field's digits: stage by stage at effort 1, and by trials at efforts 2 and 3.

Each stage's first choice ignores what the later stages and the neighbours will make of it. A trial
gives scattered sites their next most promising code, finishes the encoding, and keeps the code
where the decoded error fell, at the site and around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from phaedra_tokenizer.codecs.fsq import to_digits, to_ids
from phaedra_tokenizer.codecs.shape_gain.choosing import Progress
from phaedra_tokenizer.grid import Periodic, extend, local_mean

_PACKING_ROUNDS = 3


@dataclass
class Search:
    """`target` [B, h, w, points] is in units of the gain."""

    stages: Sequence[Any]
    target: Tensor
    valid: Tensor
    periodic: Periodic
    rank: int

    def error(self, progress: Progress) -> Tensor:
        return (self.target - progress.detail) * self.valid

    def first_choices(self, start: Progress) -> tuple[list[Tensor], list[Progress]]:
        """Each stage's digits, and what the decoder has before each."""
        digits, progress = [self._choice(0, start)], [start]
        for number, stage in enumerate(self.stages[:-1]):
            progress.append(stage(progress[-1], digits[-1], self.periodic))
            digits.append(self._choice(number + 1, progress[-1]))
        return digits, progress

    def improved(
        self, digits: list[Tensor], progress: list[Progress], trials: Sequence[int]
    ) -> tuple[list[Tensor], Progress]:
        """From the first choices and the progress around them, better digits and their picture.

        `trials` are those of the last stages.
        """
        last = self.stages[-1]
        for number in range(-min(len(trials), len(digits)), -1):
            before, decoded = progress[number - 1], progress[-1]
            error = self.error(before)
            varied = self._vary(number, before, error, digits[number], decoded, trials[number])
            later, after = self._finished(number, before, varied)
            digits, progress = [*digits[:number], *later], [*progress[:number], *after]
        digits, (before, decoded) = digits.copy(), progress[-2:]
        # The decoder adds nearly the same to any code's draft, so aim at what it leaves.
        error = self.error(before) - (decoded.detail - decoded.draft) * self.valid
        chosen = last.choose_by_absolute_error(before.state, error, self.valid)
        decoded = last(before, chosen, self.periodic)
        digits[-1] = self._vary(-1, before, error, chosen, decoded, trials[-1])
        return digits, last(before, digits[-1], self.periodic)

    def _finished(
        self, number: int, before: Progress, chosen: Tensor
    ) -> tuple[list[Tensor], list[Progress]]:
        """A stage's digits with the later stages' choices, and the progress after each."""
        digits, progress = [chosen], [self.stages[number](before, chosen, self.periodic)]
        for later in range(number + 1, 0):
            digits.append(self._choice(later, progress[-1]))
            progress.append(self.stages[later](progress[-1], digits[-1], self.periodic))
        return digits, progress

    def _choice(self, number: int, before: Progress) -> Tensor:
        stage = self.stages[number]
        return stage.choose(before.state, self.error(before), self.valid, self.periodic)

    def _vary(
        self,
        number: int,
        before: Progress,
        error: Tensor,
        digits: Tensor,
        decoded: Progress,
        trials: int,
    ) -> Tensor:
        """Better `digits` for a stage, whose `number` counts from the end."""
        stage, misses = self.stages[number], self._misses(decoded)
        codes = to_ids(digits, stage.levels)[..., None]
        costs = stage.costs(before.state, error, self.valid, self.periodic)
        costs = (costs - costs.amin(-1, keepdim=True)).scatter_(-1, codes, torch.inf)
        for _ in range(trials):
            cost, others = costs.min(-1, keepdim=True)
            tried = self._scattered(-cost[..., 0])
            costs.scatter_(-1, others, cost.masked_fill(tried[..., None], torch.inf))
            trial = torch.where(tried[..., None], others, codes)[..., 0]
            after = self._finished(number, before, to_digits(trial, stage.levels))[1][-1]
            # A site's change is shared out among the trials that it lies next to.
            shares = (self._misses(after) - misses) / self._around(tried).clamp(min=0.1)
            kept = tried & (self._around(shares) < 0)
            codes = torch.where(kept[..., None], others, codes)
            misses = misses + shares * self._around(kept)
        return to_digits(codes[..., 0], stage.levels)

    def _misses(self, decoded: Progress) -> Tensor:
        return self.error(decoded).abs().sum(-1) * decoded.outline.gain[..., 0]

    def _around(self, x: Tensor) -> Tensor:
        return local_mean(x.float(), self.periodic, self.rank)

    def _largest_around(self, x: Tensor) -> Tensor:
        x = extend(x, 1, self.periodic, rank=self.rank)
        for dim in range(-self.rank, 0):
            before, here, after = x.unfold(dim, 3, 1).unbind(-1)
            x = before.maximum(here).maximum(after)
        return x

    def _scattered(self, promise: Tensor) -> Tensor:
        """The most promising sites that do not touch."""
        chosen = torch.zeros_like(promise, dtype=torch.bool)
        for _ in range(_PACKING_ROUNDS):
            chosen |= (promise == self._largest_around(promise)) & (promise > -torch.inf)
            promise = promise.masked_fill(self._largest_around(chosen), -torch.inf)
        return chosen
