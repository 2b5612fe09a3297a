"""The poles of a global latitude-longitude grid, across which fields continue."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

import torch
from torch import Tensor

from phaedra_ar.grid.padding import as_constant, constant, per_channel

Kind = Literal["levels", "changes", "scalars"]


@dataclass(frozen=True)
class Poles:
    """Beyond a pole lie the same latitudes half a turn away, where east and north are reversed.

    Attributes:
        axis: Which of the plane's axes runs along the latitudes.
        on_rows: The first and last rows are the poles themselves.
        zeros: For each channel that is a vector's component, its standardised zero. Else None.
        single: Whether each channel has one value at a pole, or is a component of one vector.
    """

    axis: int
    on_rows: bool
    zeros: Sequence[float | None]
    single: Sequence[bool] = ()

    def across(self, fields: Tensor, rows: int, kind: Kind) -> Tensor:
        """Adds `rows` beyond each pole to [B, channels, H, W]. The channels may repeat."""
        dim, around = 2 + self.axis, 3 - self.axis
        zeros = list(islice(cycle(self.zeros), fields.shape[1]))
        signs = _each([-1.0 if z is not None and kind != "scalars" else 1.0 for z in zeros], fields)
        shifts = _each([2 * (z or 0.0) * (kind == "levels") for z in zeros], fields)
        firsts = (int(self.on_rows), fields.shape[dim] - self.on_rows - rows)
        before, after = (
            fields.narrow(dim, first, rows).flip(dim).roll(fields.shape[around] // 2, around)
            * signs
            + shifts
            for first in firsts
        )
        return torch.cat([before, fields, after], dim)

    def single_valued(self, fields: Tensor) -> Tensor:
        """Of the last channels. One vector at a pole is one wave in each of its components."""
        count, rows = fields.shape[1], fields.movedim(2 + self.axis, 2)
        zeros, single = self.zeros[-count:], self.single[-count:]
        if not any(single):
            return fields
        ends, zero = torch.cat([rows[:, :, :1], rows[:, :, -1:]], 2), [z or 0.0 for z in zeros]
        waves = _waves(rows.shape[-1], fields.device).to(fields.dtype)
        vector = (ends - _each(zero, fields)) @ waves @ waves.T + _each(zero, fields)
        is_vector = _each([float(z is not None) for z in zeros], fields)
        one = torch.lerp(ends.mean(-1, keepdim=True), vector, is_vector)
        first, last = torch.lerp(ends, one, _each(list(map(float, single)), fields)).chunk(2, 2)
        return torch.cat([first, rows[:, :, 1:-1], last], 2).movedim(2, 2 + self.axis)


def _each(values: Sequence[float], like: Tensor) -> Tensor:
    return per_channel(as_constant(tuple(values), like.device, like.dtype), 2)


@constant
def _waves(points: int, device: torch.device) -> Tensor:
    """The sine and cosine of the longitude, as orthonormal columns."""
    angles = 2 * math.pi * torch.arange(points, device=device) / points
    return torch.stack([angles.sin(), angles.cos()], 1) * (2 / points) ** 0.5
