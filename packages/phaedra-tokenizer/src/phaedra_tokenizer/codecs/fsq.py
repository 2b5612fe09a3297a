"""Finite scalar quantisation (the paper's Eq. 3), with the authors' offsets and scale."""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F


@cache
def constant(values: tuple[int, ...], device: torch.device) -> Tensor:
    """Made once, since a copy to a GPU waits for all the work before it."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def to_ids(digits: Tensor, levels: Sequence[int]) -> Tensor:
    """The mixed-radix number of digits [..., d], the first least significant."""
    return (digits.long() * _place_values(levels, digits.device)).sum(-1)


def to_digits(ids: Tensor, levels: Sequence[int]) -> Tensor:
    return F.embedding(ids.long(), _digit_table(tuple(levels), ids.device))


@cache
def _digit_table(levels: tuple[int, ...], device: torch.device) -> Tensor:
    """A CPU divides integers slowly."""
    with torch.inference_mode(False):
        ids = torch.arange(math.prod(levels), device=device)
        return ids[:, None] // _place_values(levels, device) % constant(levels, device)


def _place_values(levels: Sequence[int], device: torch.device) -> Tensor:
    return constant(tuple(math.prod(levels[:i]) for i in range(len(levels))), device)


def round_straight_through(values: Tensor) -> Tensor:
    return values.round().detach() + (values - values.detach())


class ScalarQuantizer:
    """Latents [..., d] to digits and codes, always in float32.

    Not a module: buffers would follow `dtype=bfloat16`, which cannot count to 1,023.
    """

    def __init__(self, levels: Sequence[int], scale: float) -> None:
        self.levels, self.scale = tuple(levels), scale

    def _constants(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        levels = constant(self.levels, device).float()
        return 0.999 * (levels - 1) / 2, 0.5 * (levels % 2 == 0), levels // 2

    def digits(self, latents: Tensor) -> Tensor:
        """Whole numbers from 0, as floats that pass the gradient straight through."""
        half, offset, middle = self._constants(latents.device)
        # The authors shift by tan, where atanh would centre an even count of levels exactly.
        bounded = half * torch.tanh(self.scale * latents.float() + torch.tan(offset / half))
        return round_straight_through(bounded - offset) + middle

    def codes(self, digits: Tensor) -> Tensor:
        """What the paper's decoder receives."""
        _, _, middle = self._constants(digits.device)
        return (digits - middle) / middle / self.scale

    def latents(self, digits: Tensor) -> Tensor:
        """The latent at the centre of each digit's cell: `digits` with its tanh undone."""
        half, offset, middle = self._constants(digits.device)
        # The outermost digits of a long list lie past the tanh's limits, and are never produced.
        limit = 1 - 0.25 / half
        bounded = ((digits - middle + offset) / half).clamp(-limit, limit)
        return (torch.atanh(bounded) - torch.tan(offset / half)) / self.scale
