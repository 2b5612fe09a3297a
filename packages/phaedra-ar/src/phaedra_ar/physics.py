"""What a step enforces: the limits, dry points and conserved means of the data."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_ar.grid.holes import grid_mean
from phaedra_ar.grid.padding import as_constant, per_channel
from phaedra_ar.prior.base import Prior

Limits = tuple[float | None, ...]
# A frame with less than this share of the training data's amount has a lower dry threshold.
_FAINT = 0.5


@dataclass(frozen=True)
class Physics:
    """Each attribute has a standardised value or None for every predicted channel, or is empty.

    Attributes:
        low, high: The limits that were declared, or zero for a channel with exact zeros.
        dry: How far above zero such a channel still counts as zero, so that no drizzle spreads.
    """

    low: Limits = ()
    high: Limits = ()
    dry: Limits = ()

    @property
    def has_limits(self) -> bool:
        return any(value is not None for value in (*self.low, *self.high))

    def applied(self, fields: Tensor, previous: Tensor, prior: Prior | None = None) -> Tensor:
        """Constrains `fields` [B, predicted, *grid], which follow the frame `previous`."""
        if any(value is not None for value in self.dry):
            fields = self._dried(fields, previous)
        fields = self.bounded(fields)
        if prior is None or not prior.conserved:
            return fields
        # Between two limits a large excess can overshoot one, which a second round mends.
        for _ in range(1 + any(value is not None for value in self.high)):
            fields = self.bounded(self._conserved(fields, previous, prior))
        return fields

    def bounded(self, fields: Tensor) -> Tensor:
        if not self.has_limits:
            return fields
        return fields.clamp(_like(self.low, -math.inf, fields), _like(self.high, math.inf, fields))

    def _dried(self, fields: Tensor, previous: Tensor) -> Tensor:
        zero, is_set = _like(self.low, 0.0, fields), _is_set(self.dry, fields)
        squares = grid_mean((previous.detach() - zero).square(), fields.ndim - 2)
        # Standardised training data have a mean square of 1 + zero^2 about their zero.
        strength = ((squares / (1 + zero**2)).sqrt() / _FAINT).clamp(max=1)
        threshold = zero + strength * _like(self.dry, 0.0, fields)
        return torch.where(is_set & (fields <= threshold), zero, fields)

    def _conserved(self, fields: Tensor, previous: Tensor, prior: Prior) -> Tensor:
        """Takes the excess from each point as far as it has room, so that zeros stay zeros."""
        axes, known = tuple(range(2, fields.ndim)), ~previous.isnan()
        weights = prior.cell_sizes(fields) * known
        held = tuple(1.0 if c in prior.conserved else None for c in range(fields.shape[1]))
        excess = (torch.where(known, fields - previous, 0) * weights).sum(axes, keepdim=True)
        room = torch.ones_like(fields)
        for limits, sign in ((self.low, 1), (self.high, -1)):
            if any(value is not None for value in limits):
                distance = sign * (fields - _like(limits, 0.0, fields))
                room = room * torch.where(_is_set(limits, fields), distance, 1)
        total = (room * weights).sum(axes, keepdim=True).clamp(min=1e-12)
        return fields - _like(held, 0.0, fields) * excess / total * room


def _like(limits: Limits, otherwise: float, fields: Tensor) -> Tensor:
    values = tuple(otherwise if value is None else value for value in limits or [None])
    return per_channel(as_constant(values, fields.device, fields.dtype), fields.ndim - 2)


def _is_set(limits: Limits, fields: Tensor) -> Tensor:
    flags = tuple(value is not None for value in limits)
    return per_channel(as_constant(flags, fields.device, torch.bool), fields.ndim - 2)
