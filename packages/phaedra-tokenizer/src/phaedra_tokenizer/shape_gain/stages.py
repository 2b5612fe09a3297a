"""The stages that choose the morphology digits, a few at a time, and decode them.

A stage has `choose`, which picks its digits from the error left so far, and `forward`, which
adds them to the decoder's state and picture. Tensors are [B, h, w, ...], in units of the gain.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from phaedra_tokenizer.backbones.compact import Blocks, ZeroLinear
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.fsq import round_straight_through, to_digits, to_ids
from phaedra_tokenizer.grid import Periodic

MAX_DEGREE = 2
# Keeps the search in the cache.
_POINTS_AT_ONCE = 2048
_FIRST_COSINES = [(2, 2), (2, 1), (1, 2), (2, 0), (0, 2), (1, 1), (1, 0), (0, 1)]


class Progress(NamedTuple):
    """The decoder's hidden state, and the detail that it has added to each patch so far.

    `draft` is the detail by which the last stage's choice is judged in training.
    """

    state: Tensor
    detail: Tensor
    draft: Tensor


class LearnedStage(nn.Module):
    """A small encoder chooses the digits, so that neighbouring sites can share the work."""

    # The weight of the draft's error in the loss: the last picture is what counts.
    draft_weight = 0.015

    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__()
        width, points = config.width, config.patch_size**2
        self.top = [count - 1.0 for count in levels]
        self.read, self.to_digits = nn.Linear(points + width, width), nn.Linear(width, len(levels))
        self.embed, self.gate = nn.Linear(len(levels), width), ZeroLinear(width, width)
        self.encoder_blocks = Blocks(width, config.encoder_depth)
        self.decoder_blocks = Blocks(width, config.decoder_depth)
        self.to_patch = ZeroLinear(width, points)

    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        seen = self.read(torch.cat([torch.asinh(4 * error), state], -1))
        choice = self.to_digits(self.encoder_blocks(seen, periodic)).float()
        return round_straight_through((0.999 * choice.tanh() + 1) / 2 * choice.new_tensor(self.top))

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        digits = digits.to(before.state.dtype)
        message = self.embed(2 * digits / digits.new_tensor(self.top) - 1)
        state = self.decoder_blocks(
            before.state + message * (1 + self.gate(before.state)), periodic
        )
        detail = before.detail + self.to_patch(state)
        return Progress(state, detail, draft=detail)


def _polynomials(levels: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal polynomials of the digits [codes, terms], and each term's degree; linear first."""
    digits = to_digits(torch.arange(math.prod(levels), device="cpu"), levels).numpy()
    single = []
    for count, column in zip(levels, digits.T, strict=True):
        q, r = np.linalg.qr(np.vander(np.linspace(-1, 1, count), increasing=True))
        single.append((q * np.sign(np.diag(r)) * count**0.5)[column])
    powers = sorted(itertools.product(*map(range, levels)), key=sum)
    powers = [p for p in powers if 0 < sum(p) <= MAX_DEGREE]
    terms = [np.prod([s[:, k] for s, k in zip(single, p, strict=True)], 0) for p in powers]
    return np.stack(terms, 1), np.sum(powers, 1)


class Codebook(nn.Module):
    """A patch for every code at every site: a polynomial of the digits, with the state's terms.

    The linear terms start as cosines and the others at zero, so near digits mean near shapes. A
    surrogate relies on that when it predicts a digit as a number.
    """

    terms: Tensor

    def __init__(self, width: int, patch: int, levels: Sequence[int]) -> None:
        super().__init__()
        self.patch, self.levels = patch, tuple(levels)
        count = sum(0 < sum(p) <= MAX_DEGREE for p in itertools.product(*map(range, levels)))
        self.register_buffer("terms", torch.empty(math.prod(levels), count))
        self.typical = nn.Parameter(torch.empty(patch**2, count))
        self.adapt, self.log_size = ZeroLinear(width, count * patch**2), ZeroLinear(width, 1)

    def reset_parameters(self) -> None:
        terms, degrees = _polynomials(self.levels)
        initialization.copy_(self.terms, torch.tensor(terms * np.where(degrees == 1, 1, 0.4)))
        waves = np.cos(np.pi * np.outer(np.arange(4), np.arange(self.patch) + 0.5) / self.patch)
        typical = np.zeros(self.typical.shape)
        for term, (i, j) in enumerate(_FIRST_COSINES[: len(self.levels)]):
            typical[:, term] = 0.08 * np.outer(waves[i], waves[j]).ravel()
        initialization.copy_(self.typical, torch.tensor(typical))

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Each term's patch [..., points, terms], and a size that multiplies them all."""
        bias = self.adapt.bias + self.typical.flatten()
        shapes = F.linear(state, self.adapt.weight, bias).unflatten(-1, self.typical.shape)
        return shapes, self.log_size(state).clamp(-4, 4).exp()


class SearchedStage(nn.Module):
    """Tries every code at every site. As the last stage, this beats a learned choice."""

    # The search compares drafts, so they must stay close to what the decoder makes of them.
    draft_weight = 0.2

    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__()
        width, points = config.width, config.patch_size**2
        self.codebook = Codebook(width, config.patch_size, levels)
        self.embed = nn.Linear(self.codebook.terms.shape[1] + points, width)
        self.decoder_blocks = Blocks(width, config.decoder_depth)
        self.to_patch = ZeroLinear(width, points)

    @torch.no_grad()
    def choose(self, state: Tensor, error: Tensor, valid: Tensor, periodic: Periodic) -> Tensor:
        shapes, size = self.codebook(state)
        # With the error as one more term, a single matrix product gives every code's miss.
        shapes = torch.cat([shapes.mul_(valid[..., None]), (error / size)[..., None]], -1)
        terms = F.pad(self.codebook.terms, (0, 1), value=-1)
        chunks = shapes.flatten(0, 2).split(max(1, _POINTS_AT_ONCE // shapes.shape[-2]))
        best = torch.cat([F.linear(c, terms).square_().sum(1).min(1).indices for c in chunks])
        return to_digits(best.view(state.shape[:3]), self.codebook.levels)

    def forward(self, before: Progress, digits: Tensor, periodic: Periodic) -> Progress:
        shapes, size = self.codebook(before.state)
        terms = self.codebook.terms[to_ids(digits, self.codebook.levels)]
        word = (terms[..., None, :] * shapes).sum(-1) * size
        state = self.decoder_blocks(
            before.state + self.embed(torch.cat([terms, word], -1)), periodic
        )
        draft = before.detail + word
        return Progress(state, draft + self.to_patch(state), draft)
