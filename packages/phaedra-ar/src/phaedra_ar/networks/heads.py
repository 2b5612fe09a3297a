"""How each stream's tokens are embedded and predicted: as numbers, digit by digit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from phaedra_ar.blocks.layers import ZeroLinear
from phaedra_ar.tokens.vocabulary import StreamTable

_LEAST_LOG_SCALE = -4


@dataclass(frozen=True)
class Prediction:
    """A discretised logistic for each digit, [..., d]. The outer digits take the tails."""

    centre: Tensor
    log_scale: Tensor
    top: Tensor

    def log_probability(self, digits: Tensor) -> Tensor:
        sharpness = torch.exp(-self.log_scale)
        below = F.logsigmoid((digits + 0.5 - self.centre) * sharpness)
        above = F.logsigmoid((self.centre - digits + 0.5) * sharpness)
        has_above, has_below = digits < self.top, digits > 0
        width = torch.log(-torch.expm1(-sharpness))
        return below * has_above + above * has_below + width * (has_above & has_below)

    def every_level(self) -> Tensor:
        """Log-probabilities [levels, ..., d], and minus infinity past a digit's last level."""
        digits = torch.arange(int(self.top.max()) + 1, device=self.top.device)
        digits = digits.view(-1, *[1] * self.centre.ndim)
        return self.log_probability(digits).masked_fill(digits > self.top, -torch.inf)

    def quantile(self, uniform: Tensor | float) -> Tensor:
        spread = torch.logit(torch.as_tensor(uniform, device=self.top.device), 1e-6)
        return (
            (self.centre + self.log_scale.exp() * spread)
            .round()
            .clamp(min=0)
            .minimum(self.top)
            .long()
        )

    def normal_scores(self, digits: Tensor) -> Tensor:
        """How far out the digits lie, as standard normal values: the middles of their quantiles."""
        below, up_to = (
            torch.sigmoid((digits + edge - self.centre) * torch.exp(-self.log_scale))
            for edge in (-0.5, 0.5)
        )
        middle = (below * (digits > 0) + up_to.masked_fill(digits >= self.top, 1)) / 2
        return torch.special.ndtri(middle.clamp(1e-4, 1 - 1e-4))


class StreamHead(nn.Module):
    """A stream of several digits, each predicted outright."""

    digits: Tensor
    values: Tensor

    def __init__(self, name: str, levels: Sequence[int], width: int) -> None:
        super().__init__()
        self.name, self.levels = name, tuple(levels)
        self.register_buffer(
            "digits", torch.empty(math.prod(levels), len(levels), dtype=torch.long)
        )
        self.register_buffer("values", torch.empty(math.prod(levels), len(levels)))
        self.embed, self.out = (
            nn.Linear(self.token_features, width),
            ZeroLinear(width, 2 * len(levels)),
        )

    @property
    def token_features(self) -> int:
        return len(self.levels)

    @property
    def frame_features(self) -> int:
        return len(self.levels)

    def reset_parameters(self) -> None:
        table = StreamTable.evenly_spaced(self.name, self.levels)
        initialization.copy_(self.digits, table.digits)
        initialization.copy_(self.values, table.values)

    def _top(self) -> Tensor:
        return self.digits.new_tensor(self.levels) - 1

    def describe_frame(self, ids: Tensor, periodic: tuple[bool, ...]) -> Tensor:
        """What the frame level reads of ids [B, T, h, w, C]."""
        return 0.2 * self.values[ids] / self.values.abs().amax(0)

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        """What the site level reads of a new token. `before` is its id one frame earlier."""
        return self.embed(self.values[ids] / self.values.abs().amax(0))

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        shift, log_scale = self.out(state).float().chunk(2, -1)
        return Prediction(
            self._top() / 2 + shift, (log_scale - 0.5).clamp(_LEAST_LOG_SCALE, 8), self._top()
        )

    def token_loss(self, prediction: Prediction, ids: Tensor, balanced: bool) -> Tensor:
        """The cross-entropy of each token, or what `balanced` training puts in its place."""
        each = -prediction.log_probability(self.digits[ids])
        return each.mean(-1) if balanced else each.sum(-1)

    def log_probabilities(self, prediction: Prediction) -> Tensor:
        """[..., size]."""
        levels = prediction.every_level().movedim(0, -1)
        return sum(levels[..., i, column] for i, column in enumerate(self.digits.T))  # type: ignore[return-value]

    def ids_of(self, digits: Tensor) -> Tensor:
        table = self.digits.new_empty(self.levels)
        table[self.digits.unbind(-1)] = torch.arange(len(self.digits), device=table.device)
        return table[digits.unbind(-1)]


class ScalarHead(StreamHead):
    """A stream of one finely divided digit, predicted by its change from the last frame."""

    token_features, frame_features = 2, 5

    def describe_frame(self, ids: Tensor, periodic: tuple[bool, ...]) -> Tensor:
        level, features = self.values[ids, 0], []
        for dim, wraps in zip((2, 3), periodic, strict=True):
            first, last = level.narrow(dim, 0, 1), level.narrow(dim, -1, 1)
            steps = level.diff(1, dim, *((last, first) if wraps else (first, last)))
            features += [
                -2 * steps.narrow(dim, 0, level.shape[dim]),
                2 * steps.narrow(dim, 1, level.shape[dim]),
            ]
        return torch.stack([level, *features], -1)

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        change = self.values[ids] - self.values[before]
        return self.embed(torch.cat([change, torch.asinh(8 * change)], -1))

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        shift, log_scale = self.out(state).float().chunk(2, -1)
        centre = self.digits[before] + shift * self.levels[0] / 64
        return Prediction(centre, (log_scale + 1).clamp(_LEAST_LOG_SCALE, 8), self._top())

    def token_loss(self, prediction: Prediction, ids: Tensor, balanced: bool) -> Tensor:
        if not balanced:
            return super().token_loss(prediction, ids, balanced)
        # The likelihood alone lets hard sites widen their spread and stop learning their centre.
        spread = Prediction(prediction.centre.detach(), prediction.log_scale, prediction.top)
        distance = (self.digits[ids] - prediction.centre).abs()[..., 0] * 1024 / self.levels[0]
        return distance + 0.1 * super().token_loss(spread, ids, balanced=False)


class AnchoredHead(StreamHead):
    """A stream whose digits are predicted around those of the draft's own token."""

    def __init__(self, name: str, levels: Sequence[int], width: int) -> None:
        super().__init__(name, levels, width)
        self.out = ZeroLinear(width, 3 * len(levels))

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        return self.embed(torch.asinh(self.digits[ids] - self.digits[before]) / 2)

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        shift, log_scale, doubt = self.out(state).float().chunk(3, -1)
        anchor, top = self.digits[before], self._top()
        # An unsure draft says little of a coarse digit, whose centre then moves to the middle.
        centre = anchor + shift + doubt * (top / 2 - anchor) * (2 / top).clamp(max=1)
        return Prediction(centre, (log_scale + top.log() / 4 - 1).clamp(_LEAST_LOG_SCALE, 8), top)
