"""How each stream's tokens are embedded and predicted: as numbers, digit by digit."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import initialization

from phaedra_ar.blocks.layers import ZeroLinear
from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.padding import as_constant
from phaedra_ar.networks.distributions import Prediction, Truncated
from phaedra_ar.tokens.vocabulary import StreamTable

LEAST_LOG_SCALE = -4
# In units of the scale. A larger error tells no more.
_FARTHEST = 12.0


def bounded(x: Tensor, limit: float) -> Tensor:
    return limit * torch.tanh(x / limit)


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

    def reset_parameters(self) -> None:
        table = StreamTable.evenly_spaced(self.name, self.levels)
        initialization.copy_(self.digits, table.digits)
        initialization.copy_(self.values, table.values)

    def _top(self) -> Tensor:
        return as_constant(tuple(n - 1 for n in self.levels), self.digits.device, torch.long)

    @derived
    def unit_values(self) -> Tensor:
        """Each id's values, scaled to at most 1."""
        return self.values / self.values.abs().amax(0)

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        """What the site level reads of a new token. `before` is its id one frame earlier."""
        return self.embed(self.unit_values()[ids])

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        shift, log_scale = self.out(state).float().chunk(2, -1)
        return Prediction(
            self._top() / 2 + shift, (log_scale - 0.5).clamp(LEAST_LOG_SCALE, 8), self._top()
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
        return self._ids()[digits.unbind(-1)]

    @derived
    def _ids(self) -> Tensor:
        table = self.digits.new_empty(self.levels)
        table[self.digits.unbind(-1)] = torch.arange(len(self.digits), device=table.device)
        return table


class MorphologyHead(StreamHead):
    """The GPT's head for a stream of several coarse digits."""

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        (shift, log_scale), top = self.out(state).float().chunk(2, -1), self._top()
        centre = top / 2 + (top + 1) / 2 * shift.tanh()
        return Truncated(centre, (log_scale + top.log() - 1).clamp(LEAST_LOG_SCALE, 5), top)


class AmplitudeHead(StreamHead):
    """The GPT's head for one finely divided digit. `before` [..., 2] is a value and a log scale."""

    token_features = 3

    def errors(self, ids: Tensor, before: Tensor) -> Tensor:
        """How far the ids' values lie from the expected ones, in units of the scale."""
        centre, log_scale = before.unbind(-1)
        return ((self.values[ids, 0] - centre) / log_scale.exp()).clamp(-_FARTHEST, _FARTHEST)

    def _in_levels(self, value: Tensor) -> tuple[Tensor, Tensor]:
        """Where a value lies among the levels, and their spacing there."""
        values = self.values[:, 0].contiguous()
        below = torch.bucketize(value.detach().contiguous(), values).clamp(1, len(values) - 1) - 1
        spacing = (values[below + 1] - values[below]).clamp(min=1e-6)
        return (below + (value - values[below]) / spacing).clamp(-0.5, len(values) - 0.5), spacing

    def around(self, value: Tensor, log_scale: Tensor) -> Prediction:
        centre, spacing = self._in_levels(value)
        log_scale = (log_scale - spacing.log()).clamp(LEAST_LOG_SCALE, 8)
        return Truncated(centre[..., None], log_scale[..., None], self._top())

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        # What the amplitude's rounding leaves out is for the morphology to say.
        rounding = (self._in_levels(before[..., 0].detach())[0] - ids).clamp(-1, 1)
        errors = self.errors(ids, before.detach())
        return self.embed(torch.stack([errors.asinh(), errors.abs().log1p(), 2 * rounding], -1))

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        (shift, wider), (value, log_scale) = self.out(state).float().unbind(-1), before.unbind(-1)
        log_scale = log_scale.detach()
        return self.around(
            value + log_scale.exp() * bounded(shift, 3), log_scale + bounded(wider, 3)
        )


class CentredHead(StreamHead):
    """A draft's head. Its likeliest token is the draft's own, and it learns how sure that is."""

    def __init__(self, name: str, levels: Sequence[int], width: int) -> None:
        super().__init__(name, levels, width)
        self.out = ZeroLinear(width, len(levels))

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        return self.embed(torch.asinh(self.digits[ids] - self.digits[before]) / 2)

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        log_scale = self.out(state).float() + self._top().log() / 4
        return Truncated(
            self.digits[before].float(), log_scale.clamp(LEAST_LOG_SCALE, 8), self._top()
        )


class AnchoredHead(CentredHead):
    """The head of a draft of format 2, which may move the centre too."""

    def __init__(self, name: str, levels: Sequence[int], width: int) -> None:
        super().__init__(name, levels, width)
        self.out = ZeroLinear(width, 3 * len(levels))

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        shift, log_scale, doubt = self.out(state).float().chunk(3, -1)
        anchor, top = self.digits[before], self._top()
        # An unsure draft says little of a coarse digit, whose centre then moves to the middle.
        centre = anchor + shift + doubt * (top / 2 - anchor) * (2 / top).clamp(max=1)
        return Prediction(centre, (log_scale + top.log() / 4 - 1).clamp(LEAST_LOG_SCALE, 8), top)
