"""A bound for models whose long rollouts would blow up. It is no physics, and most have none."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_ar.grid.holes import grid_mean, laplacian
from phaedra_ar.grid.padding import as_constant, per_channel


@dataclass(frozen=True)
class Envelope:
    """A step may not take a frame beyond these limits, or further beyond them than it was.

    So whatever is weaker than the training data, or decays, is left alone.

    Attributes:
        low, high: Of each predicted channel's standardised values.
        lowest_mean, highest_mean: Of its mean over the grid.
        variance, roughness: Of what `energies` measures.
    """

    low: Sequence[float]
    high: Sequence[float]
    lowest_mean: Sequence[float]
    highest_mean: Sequence[float]
    variance: Sequence[float]
    roughness: Sequence[float]

    def applied(self, fields: Tensor, previous: Tensor, periodic: Sequence[bool]) -> Tensor:
        """Smooths `fields` if they are too rough, and then scales, shifts and clips them."""
        rank, previous, holes = len(periodic), previous.detach(), previous.isnan()
        low, high, lowest_mean, highest_mean, *limits = (
            per_channel(as_constant(tuple(values), fields.device, fields.dtype), rank)
            for values in vars(self).values()
        )
        before, after = (
            energies(x, periodic) for x in (previous, fields.detach().masked_fill(holes, torch.nan))
        )
        of_variance, of_roughness = (
            (torch.maximum(limit, old) / new.clamp(min=1e-20)).sqrt().clamp(max=1)
            for limit, old, new in zip(limits, before, after, strict=True)
        )
        # This much diffusion leaves just that share of the shortest waves.
        fields = fields + (1 - of_roughness) / (4 * rank) * laplacian(fields, periodic)
        mean = grid_mean(fields.masked_fill(holes, torch.nan), rank)
        last = grid_mean(previous, rank)
        held = mean.clamp(torch.minimum(lowest_mean, last), torch.maximum(highest_mean, last))
        fields = held + of_variance * (fields - mean)
        axes = tuple(range(-rank, 0))
        least = torch.where(holes, low, previous).amin(axes, keepdim=True)
        most = torch.where(holes, high, previous).amax(axes, keepdim=True)
        return fields.clamp(torch.minimum(low, least), torch.maximum(high, most))


def energies(fields: Tensor, periodic: Sequence[bool]) -> tuple[Tensor, Tensor]:
    """Each field's variance, and the mean square of its Laplacian. The grid's axes are kept."""
    rank = len(periodic)
    variance = grid_mean((fields - grid_mean(fields, rank)).square(), rank)
    return variance, grid_mean(laplacian(fields, periodic).square(), rank)
