"""The stages of the `physics` design, which work in units of the error that they expect.

So one network serves sites whose errors differ a thousandfold.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.codecs.backbones.compact import (
    Blocks,
    ReluBlock,
    ZeroLinear,
    fold,
    product,
    unfold,
)
from phaedra_tokenizer.codecs.shape_gain.choosing import (
    LearnedChoice,
    Progress,
    SearchedChoice,
    Stage,
)
from phaedra_tokenizer.codecs.shape_gain.codebooks import CosineShapes, LearnedCodebook, Shapes
from phaedra_tokenizer.codecs.shape_gain.outlining import squashed
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import Periodic, Shape, wrap

# The error that the amplitudes leave, as a share of the gain, before any training.
FIRST_SIZE = 0.3


def kinks(patches: Tensor, patch: Shape, periodic: Periodic, rank: int) -> list[Tensor]:
    """A picture's fourth differences along each axis, which show where patches fit badly."""
    picture, result = unfold(patches, patch), []
    for dim in range(-rank, 0):
        if periodic[dim]:
            differences = wrap(picture, dim, 2).diff(4, dim)
        elif picture.shape[dim] > 4:
            differences = F.pad(picture.diff(4, dim), (0, 0) * (-1 - dim) + (2, 2))
        else:
            differences = torch.zeros_like(picture)
        result.append(fold(differences, patch))
    return result


class ScaledStage(Stage):
    """Adds the digits' patch, looks at how it fits its neighbours, and corrects it."""

    _terms: Callable[[Tensor], Tensor]

    def __init__(self, config: PhaedraConfig, levels: Sequence[int], codebook: Shapes) -> None:
        super().__init__()
        width, points = config.width, math.prod(config.patch)
        self.levels, self.patch, self.rank = tuple(levels), config.patch, config.rank
        self.codebook, self.log_size = codebook, ZeroLinear(width, 1)
        self.embed = nn.Linear(codebook.count + (1 + config.rank) * points, width)
        self.decoder_blocks = Blocks(width, config.decoder_depth, config.rank, ReluBlock)
        self.to_patch = ZeroLinear(width, points)

    def size(self, state: Tensor) -> Tensor:
        return FIRST_SIZE * self.log_size(state).clamp(-8, 5).exp()

    def _seams(self, before: Progress, draft: Tensor, size: Tensor, periodic: Periodic) -> Tensor:
        base, gain = before.outline.base, before.outline.gain
        picture = torch.addcmul(base, gain, draft.detach())
        seams = torch.cat(kinks(picture, self.patch, periodic, self.rank), -1)
        return squashed(seams / (4 * gain * size.detach()), 2)

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        terms, size = self._terms(digits).to(before.state.dtype), self.size(before.state)
        word = self.codebook.patch_of(terms, before.state)
        draft = torch.addcmul(before.detail, word, size)
        seen = torch.cat([terms, word, self._seams(before, draft, size, periodic)], -1)
        state = product(seen, self.embed.weight, self.embed.bias).add_(before.state)
        state = self.decoder_blocks(state, periodic)
        correction = product(state, self.to_patch.weight, self.to_patch.bias)
        return Progress(before.outline, state, draft.addcmul(correction, size), draft)


class ScaledLearnedStage(ScaledStage, LearnedChoice):
    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__(config, levels, CosineShapes(config, len(levels)))
        self.read = nn.Linear(math.prod(config.patch), config.width, bias=False)
        self.encoder_blocks = Blocks(config.width, config.encoder_depth, config.rank, ReluBlock)
        self.to_digits = nn.Linear(config.width, len(levels))

    def _latents(self, state: Tensor, error: Tensor, periodic: Periodic) -> Tensor:
        seen = squashed(error / self.size(state), 3)
        # How well the error matches each digit's shape is a first guess, which the blocks correct.
        match = (self.codebook.shapes(state) * seen[..., None]).mean(-2)
        hidden = self.encoder_blocks(product(seen, self.read.weight).add_(state), periodic)
        return self.to_digits(hidden) / 4 + match


class ScaledSearchedStage(ScaledStage, SearchedChoice):
    codebook: LearnedCodebook

    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__(config, levels, LearnedCodebook(config, levels))
