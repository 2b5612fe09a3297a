"""The stages of the `compact` design."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from phaedra_tokenizer.codecs.backbones.compact import Blocks, ZeroLinear
from phaedra_tokenizer.codecs.shape_gain.choosing import LearnedChoice, Progress, SearchedChoice
from phaedra_tokenizer.codecs.shape_gain.codebooks import PolynomialCodebook
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import Periodic


class LearnedStage(LearnedChoice):
    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__()
        width, points = config.width, math.prod(config.patch)
        self.levels = tuple(levels)
        self.read, self.to_digits = nn.Linear(points + width, width), nn.Linear(width, len(levels))
        self.embed, self.gate = nn.Linear(len(levels), width), ZeroLinear(width, width)
        self.encoder_blocks = Blocks(width, config.encoder_depth)
        self.decoder_blocks = Blocks(width, config.decoder_depth)
        self.to_patch = ZeroLinear(width, points)

    def _latents(self, state: Tensor, error: Tensor, periodic: Periodic) -> Tensor:
        seen = self.read(torch.cat([torch.asinh(4 * error), state], -1))
        return self.to_digits(self.encoder_blocks(seen, periodic))

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        message = self.embed(self._terms(digits.to(before.state.dtype)))
        state = self.decoder_blocks(
            before.state + message * (1 + self.gate(before.state)), periodic
        )
        detail = before.detail + self.to_patch(state)
        return Progress(before.outline, state, detail, draft=detail)


class SearchedStage(SearchedChoice):
    codebook: PolynomialCodebook

    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__()
        width, points = config.width, math.prod(config.patch)
        self.levels, self.codebook = tuple(levels), PolynomialCodebook(config, levels)
        self.embed = nn.Linear(self.codebook.terms.shape[1] + points, width)
        self.decoder_blocks = Blocks(width, config.decoder_depth)
        self.to_patch = ZeroLinear(width, points)

    def size(self, state: Tensor) -> Tensor:
        return self.codebook.log_size(state).clamp(-4, 4).exp()

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        terms = self._terms(digits)
        word = self.codebook.patch_of(terms, before.state) * self.size(before.state)
        state = self.decoder_blocks(
            before.state + self.embed(torch.cat([terms, word], -1)), periodic
        )
        draft = before.detail + word
        return Progress(before.outline, state, draft + self.to_patch(state), draft)
