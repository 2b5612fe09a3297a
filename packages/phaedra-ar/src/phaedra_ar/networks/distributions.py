"""The distributions of a token's digits. Near levels are about as likely as each other."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Prediction:
    """A discretised logistic for each digit, [..., d]. The outer digits take the tails."""

    centre: Tensor
    log_scale: Tensor
    top: Tensor

    def at(self, index: Any) -> "Prediction":
        return replace(self, centre=self.centre[index], log_scale=self.log_scale[index])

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

    def median(self) -> Tensor:
        return self.quantile(0.5)

    def mode(self) -> Tensor:
        return self.every_level().argmax(0)

    def normal_scores(self, digits: Tensor) -> Tensor:
        """How far out the digits lie, as standard normal values: the middles of their quantiles."""
        below, up_to = (
            torch.sigmoid((digits + edge - self.centre) * torch.exp(-self.log_scale))
            for edge in (-0.5, 0.5)
        )
        middle = (below * (digits > 0) + up_to.masked_fill(digits >= self.top, 1)) / 2
        return torch.special.ndtri(middle.clamp(1e-4, 1 - 1e-4))


class Truncated(Prediction):
    """The tails are cut off, so the likeliest level is the one nearest to the centre."""

    def _standard(self, edges: Tensor | float) -> Tensor:
        return (edges - self.centre) * torch.exp(-self.log_scale)

    def _log_mass(self, first: Tensor | int, last: Tensor) -> Tensor:
        width = (last - first + 1) * torch.exp(-self.log_scale)
        ends = F.logsigmoid(self._standard(last + 0.5)) + F.logsigmoid(-self._standard(first - 0.5))
        return ends + torch.log(-torch.expm1(-width))

    def log_probability(self, digits: Tensor) -> Tensor:
        return self._log_mass(digits, digits) - self._log_mass(0, self.top)

    def quantile(self, uniform: Tensor | float) -> Tensor:
        low, high = (self._standard(edge).sigmoid() for edge in (-0.5, self.top + 0.5))
        return super().quantile(low + (high - low) * uniform)

    def mode(self) -> Tensor:
        return (self.centre - 0.5).ceil().clamp(min=0).minimum(self.top).long()

    def median(self) -> Tensor:
        """That of the logistic before it is cut off."""
        return self.mode()
