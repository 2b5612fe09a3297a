"""What a stage is, and the two ways in which it chooses its few morphology digits.

`choose` picks the digits from the error left so far, and `forward` adds them to the decoder's
state and picture. Tensors are [B, h, w, ...], in units of the gain.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from phaedra_tokenizer.codecs.fsq import constant, round_straight_through, to_digits, to_ids
from phaedra_tokenizer.codecs.shape_gain.codebooks import AdaptiveCodebook
from phaedra_tokenizer.codecs.shape_gain.outlining import Outline
from phaedra_tokenizer.grid import Periodic

# How many of the nearest codes are compared by their absolute error.
SHORTLIST = 6


class Progress(NamedTuple):
    """The decoder's hidden state, and the detail that it has added to each patch so far.

    `draft` is the detail by which the last stage's choice is judged in training.
    """

    outline: Outline
    state: Tensor
    detail: Tensor
    draft: Tensor


class Stage(nn.Module, ABC):
    """`draft_weight` is the weight of the draft's error in the loss."""

    levels: tuple[int, ...]
    draft_weight: float

    @abstractmethod
    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor: ...

    @abstractmethod
    def costs(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        """How unpromising each of the stage's codes is, [B, h, w, codes]."""

    @abstractmethod
    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress: ...


class LearnedChoice(Stage):
    """A small encoder chooses the digits, so that neighbouring sites can share the work."""

    # The last picture is what counts.
    draft_weight = 0.015

    @abstractmethod
    def _latents(self, state: Tensor, error: Tensor, periodic: Periodic) -> Tensor: ...

    def _unrounded(self, state: Tensor, error: Tensor, periodic: Periodic) -> Tensor:
        choice = self._latents(state, error, periodic).float()
        return (0.999 * choice.tanh() + 1) / 2 * (constant(self.levels, state.device) - 1)

    def _terms(self, digits: Tensor) -> Tensor:
        return 2 * digits / (constant(self.levels, digits.device) - 1) - 1

    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        return round_straight_through(self._unrounded(state, error, periodic))

    def costs(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        codes = to_digits(torch.arange(math.prod(self.levels), device=state.device), self.levels)
        return (codes - self._unrounded(state, error, periodic)[..., None, :]).square().sum(-1)


class SearchedChoice(Stage):
    """Tries every code at every site. As the last stage, this beats a learned choice."""

    # The search compares drafts, so they must stay close to what the decoder makes of them.
    draft_weight = 0.2
    codebook: AdaptiveCodebook

    @abstractmethod
    def size(self, state: Tensor) -> Tensor:
        """What multiplies every code's patch, [B, h, w, 1]."""

    def _terms(self, digits: Tensor) -> Tensor:
        ids = to_ids(digits, self.levels)
        return self.codebook.terms.index_select(0, ids.flatten()).view(*ids.shape, -1)

    def _problem(self, state: Tensor, error: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        return self.codebook.shapes(state).mul_(valid[..., None]), error / self.size(state)

    @torch.no_grad()
    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        distances = self.codebook.distances(*self._problem(state, error, valid))
        return to_digits(_argmin(distances), self.levels)

    def costs(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        distances = self.codebook.distances(*self._problem(state, error, valid))
        return distances / distances.amin(-1, keepdim=True).clamp(min=1e-6)

    def choose_by_absolute_error(self, state: Tensor, error: Tensor, valid: Tensor) -> Tensor:
        shapes, wanted = self._problem(state, error, valid)
        distances = self.codebook.distances(shapes, wanted)
        nearest = distances.topk(min(SHORTLIST, distances.shape[-1]), largest=False).indices
        misses = self.codebook.terms[nearest] @ shapes.mT - wanted[..., None, :]
        best = nearest.gather(-1, misses.abs().sum(-1).argmin(-1, keepdim=True))
        return to_digits(best[..., 0], self.levels)


def _argmin(x: Tensor) -> Tensor:
    """NumPy's uses a CPU's vector units, and torch's does not."""
    if x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_compiling():
        return torch.from_numpy(x.numpy().argmin(-1))
    return x.argmin(-1)
