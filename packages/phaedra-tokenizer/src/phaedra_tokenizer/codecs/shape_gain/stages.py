"""The stages that choose the morphology digits, a few at a time, and decode them.

A stage has `choose`, which picks its digits from the error left so far, and `forward`, which
adds them to the decoder's state and picture. Tensors are [B, h, w, ...], in units of the gain.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from phaedra_tokenizer.codecs.backbones.compact import Block, Blocks, ReluBlock, ZeroLinear
from phaedra_tokenizer.codecs.fsq import constant, round_straight_through, to_digits, to_ids
from phaedra_tokenizer.codecs.shape_gain.codebooks import (
    AdaptiveCodebook,
    LearnedCodebook,
    PolynomialCodebook,
)
from phaedra_tokenizer.codecs.shape_gain.outlining import squashed
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import Periodic

# How many of the nearest codes are compared by their absolute error.
SHORTLIST = 6
# The error that the amplitudes leave, as a share of the gain, before any training.
FIRST_SCALE = 0.3


class Progress(NamedTuple):
    """The decoder's hidden state, and the detail that it has added to each patch so far.

    `draft` is the detail by which the last stage's choice is judged in training.
    """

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
        """How unpromising each of the stage's codes is, [B, h, w, codes]. A step costs about 1."""

    @abstractmethod
    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress: ...


class LearnedStage(Stage):
    """A small encoder chooses the digits, so that neighbouring sites can share the work."""

    # The last picture is what counts.
    draft_weight = 0.015
    block = Block

    def __init__(self, config: PhaedraConfig, levels: Sequence[int], depth: int) -> None:
        super().__init__()
        width, points = config.width, math.prod(config.patch)
        self.levels = tuple(levels)
        self.read, self.to_digits = nn.Linear(points + width, width), nn.Linear(width, len(levels))
        self.embed, self.gate = nn.Linear(len(levels), width), ZeroLinear(width, width)
        self.encoder_blocks = Blocks(width, config.encoder_depth, config.rank, self.block)
        self.decoder_blocks = Blocks(width, depth, config.rank, self.block)
        self.to_patch = ZeroLinear(width, points)

    def _seen_error(self, state: Tensor, error: Tensor) -> Tensor:
        return torch.asinh(4 * error)

    def _correction(self, before: Tensor, state: Tensor) -> Tensor:
        return self.to_patch(state)

    def _unrounded(self, state: Tensor, error: Tensor, periodic: Periodic) -> Tensor:
        seen = self.read(torch.cat([self._seen_error(state, error), state], -1))
        choice = self.to_digits(self.encoder_blocks(seen, periodic)).float()
        return (0.999 * choice.tanh() + 1) / 2 * (constant(self.levels, state.device) - 1)

    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        return round_straight_through(self._unrounded(state, error, periodic))

    def costs(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        codes = to_digits(torch.arange(math.prod(self.levels), device=state.device), self.levels)
        return (codes - self._unrounded(state, error, periodic)[..., None, :]).square().sum(-1)

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        digits = digits.to(before.state.dtype)
        message = self.embed(2 * digits / (constant(self.levels, digits.device) - 1) - 1)
        state = self.decoder_blocks(
            before.state + message * (1 + self.gate(before.state)), periodic
        )
        detail = before.detail + self._correction(before.state, state)
        return Progress(state, detail, draft=detail)


class ScaledLearnedStage(LearnedStage):
    """Reads and writes in units of the error that the decoder expects to be left at each site."""

    block = ReluBlock

    def __init__(self, config: PhaedraConfig, levels: Sequence[int], depth: int) -> None:
        super().__init__(config, levels, depth)
        self.log_size = ZeroLinear(config.width, 1)

    def _seen_error(self, state: Tensor, error: Tensor) -> Tensor:
        return squashed(error / _size(self.log_size, state), 3)

    def _correction(self, before: Tensor, state: Tensor) -> Tensor:
        return self.to_patch(state) * _size(self.log_size, before)


def _size(head: nn.Linear, state: Tensor) -> Tensor:
    return FIRST_SCALE * head(state).clamp(-7, 5).exp()


class SearchedStage(Stage):
    """Tries every code at every site. As the last stage, this beats a learned choice."""

    # The search compares drafts, so they must stay close to what the decoder makes of them.
    draft_weight = 0.2
    block = Block
    codebook_type: type[PolynomialCodebook | LearnedCodebook] = PolynomialCodebook

    def __init__(self, config: PhaedraConfig, levels: Sequence[int], depth: int) -> None:
        super().__init__()
        width, points = config.width, math.prod(config.patch)
        self.levels = tuple(levels)
        self.codebook: AdaptiveCodebook = self.codebook_type(config, levels)
        self.embed = nn.Linear(self.codebook.terms.shape[1] + points, width)
        self.decoder_blocks = Blocks(width, depth, config.rank, self.block)
        self.to_patch = ZeroLinear(width, points)

    def size(self, state: Tensor) -> Tensor:
        """What multiplies every code's patch, [B, h, w, 1]."""
        return self.codebook.log_size(state).clamp(-4, 4).exp()  # type: ignore[operator]

    def _problem(self, state: Tensor, error: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        return self.codebook.shapes(state).mul_(valid[..., None]), error / self.size(state)

    @torch.no_grad()
    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        distances = self.codebook.distances(*self._problem(state, error, valid))
        return to_digits(distances.min(-1).indices, self.levels)

    def costs(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        distances = self.codebook.distances(*self._problem(state, error, valid))
        return distances / distances.amin(-1, keepdim=True).clamp(min=1e-6)

    def least_error(self, state: Tensor, error: Tensor, valid: Tensor) -> Tensor:
        """The length of the error that the best code leaves, [B, h, w, 1]."""
        distances = self.codebook.distances(*self._problem(state, error, valid))
        return distances.amin(-1, keepdim=True).clamp(min=0).sqrt() * self.size(state)

    def choose_by_absolute_error(self, state: Tensor, error: Tensor, valid: Tensor) -> Tensor:
        shapes, wanted = self._problem(state, error, valid)
        distances = self.codebook.distances(shapes, wanted)
        nearest = distances.topk(min(SHORTLIST, distances.shape[-1]), largest=False).indices
        misses = self.codebook.terms[nearest] @ shapes.mT - wanted[..., None, :]
        best = nearest.gather(-1, misses.abs().sum(-1).argmin(-1, keepdim=True))
        return to_digits(best[..., 0], self.levels)

    def _terms(self, digits: Tensor) -> Tensor:
        ids = to_ids(digits, self.levels)
        return self.codebook.terms.index_select(0, ids.flatten()).view(*ids.shape, -1)

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        terms, shapes = self._terms(digits), self.codebook.shapes(before.state)
        word = (terms[..., None, :] * shapes).sum(-1) * self.size(before.state)
        state = self.decoder_blocks(
            before.state + self.embed(torch.cat([terms, word], -1)), periodic
        )
        draft = before.detail + word
        return Progress(state, draft + self.to_patch(state), draft)


class ScaledSearchedStage(SearchedStage):
    """Has a learned codebook, and works in units of the expected error throughout."""

    block, codebook_type = ReluBlock, LearnedCodebook

    def __init__(self, config: PhaedraConfig, levels: Sequence[int], depth: int) -> None:
        super().__init__(config, levels, depth)
        self.log_size = ZeroLinear(config.width, 1)

    def size(self, state: Tensor) -> Tensor:
        return _size(self.log_size, state)

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        terms, size = self._terms(digits), self.size(before.state)
        word = (terms[..., None, :] * self.codebook.shapes(before.state)).sum(-1)
        state = self.decoder_blocks(
            before.state + self.embed(torch.cat([terms, word], -1)), periodic
        )
        draft = before.detail + word * size
        return Progress(state, draft + self.to_patch(state) * size, draft)
