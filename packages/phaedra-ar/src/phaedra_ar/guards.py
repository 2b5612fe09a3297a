"""Holds a rollout within what the training data did. It is a guard, and no physics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from phaedra_ar.grids import Bands, fill_holes, per_channel

MARGIN = 1.5
# The extremes of few frames fall short of a new run's. Of this many, the energies are doubled.
_FEW_FRAMES = 256
# In deviations: a smaller correction than this is not worth a mention.
_NOTICEABLE = 0.02


@dataclass(frozen=True)
class Limits:
    """The extremes of each predicted channel, standardised.

    Attributes:
        low, high: Of its values.
        below, above: Of their distance from their frame's mean.
        drift: Of the change of that mean in a step.
        energy: In each band of wavenumbers.
        floor: What stands for zero in a channel that is never negative; else None.
        dry: The value up to which a channel with exact zeros counts as zero; else None.
        wander, trend: The range of the frames' means, and their lasting change in a step.
    """

    low: Sequence[float]
    high: Sequence[float]
    below: Sequence[float]
    above: Sequence[float]
    drift: Sequence[float]
    energy: Sequence[Sequence[float]]
    floor: Sequence[float | None] = ()
    dry: Sequence[float | None] = ()
    wander: Sequence[float] = ()
    trend: Sequence[float] = ()

    @classmethod
    def measured(cls, runs: Iterable[Tensor], periodic: Sequence[bool]) -> "Limits":
        """From runs of frames, each [T, runs, predicted, *grid]."""
        each, means = [], []
        for frames in (fill_holes(run, periodic) for run in runs):
            each.append(_extremes(frames, periodic))
            means.append(frames.flatten(-len(periodic)).mean(-1))
        most = [torch.cat(values).amax(0) for values in zip(*each, strict=True)]
        mean = torch.cat(means, 1)
        rates = (mean[-1] - mean[0]) / max(len(mean) - 1, 1)
        # What chance would explain is no trend.
        chance = 2 * rates.std(0, correction=0) / len(rates) ** 0.5
        high, below, above, drift, energy = (values.tolist() for values in most[1:])
        return cls(
            *((-most[0]).tolist(), high, below, above, drift, energy),
            wander=(mean.amax((0, 1)) - mean.amin((0, 1))).tolist(),
            trend=(rates.mean(0).abs() - chance).clamp(min=0).tolist(),
        )

    def widened(self, frames: int) -> "Limits":
        """With room for what a sample of only this many frames has not shown."""
        factor = 1 + _FEW_FRAMES / frames
        sizes = {
            name: [factor**0.5 * size for size in getattr(self, name)]
            for name in ("below", "above", "drift", "wander")
        }
        return replace(self, **sizes, energy=[[factor * x for x in row] for row in self.energy])


def _extremes(frames: Tensor, periodic: Sequence[bool]) -> list[Tensor]:
    """The maxima over the first axis that `Limits` lists, with `low` negated."""
    values, bands = frames.flatten(-len(periodic)), _bands(frames, periodic)
    (low, high), mean = values.aminmax(dim=-1), values.mean(-1)
    drift = mean.diff(dim=0, prepend=mean[:1]).abs()
    energy = bands.energy(bands.spectrum(frames))
    return [x.amax(0) for x in (-low, high, mean - low, high - mean, drift, energy)]


def _bands(fields: Tensor, periodic: Sequence[bool]) -> Bands:
    return Bands(fields.shape[-len(periodic) :], periodic, fields.device)


class Guard:
    """Allows `margin` times the training data's extremes, or the context's if they are greater."""

    def __init__(
        self, limits: Limits, context: Tensor, periodic: Sequence[bool], margin: float = MARGIN
    ) -> None:
        """`context` has the predicted channels, [B, K, predicted, *grid]."""
        self.periodic, self.bands, rank = periodic, _bands(context, periodic), len(periodic)
        frames = fill_holes(context.detach(), periodic).transpose(0, 1)
        minus_low, _, *seen = _extremes(frames, periodic)
        trained = (limits.below, limits.above, limits.drift, limits.energy)
        *sizes, self.energy = (
            margin * torch.maximum(context.new_tensor(old), new)
            for old, new in zip(trained, seen, strict=True)
        )
        self.below, self.above, self.drift = (per_channel(x, rank) for x in sizes)
        self.first_mean = frames[-1].mean(self.bands.axes, keepdim=True)
        self.reach, self.trend = (
            margin * per_channel(context.new_tensor(values or [torch.inf]), rank)
            for values in (limits.wander, limits.trend)
        )
        zero, dry = (
            context.new_tensor([-torch.inf if x is None else x for x in values or [None]])
            for values in (limits.floor, limits.dry)
        )
        # What was always well above zero, as a density is, may fall to half its least value.
        least = torch.minimum(context.new_tensor(limits.low), -minus_low)
        floor = torch.maximum(zero, (zero + least) / 2)
        self.zero, self.floor, self.dry = (per_channel(x, rank) for x in (zero, floor, dry))

    def steadied(self, fields: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
        """The guarded `fields`, and whether that changed each one noticeably, [B, predicted]."""
        axes, holes = self.bands.axes, previous.isnan()
        whole = fill_holes(fields.masked_fill(holes, torch.nan), self.periodic)
        spectrum = self.bands.spectrum(whole)
        gains = ((self.energy + 1e-12) / (self.bands.energy(spectrum.detach()) + 1e-12)).sqrt()
        gains = torch.cat([torch.ones_like(gains[..., :1]), gains[..., 1:].clamp(max=1)], -1)
        damped = self.bands.scaled(spectrum, gains) if (gains < 1).any() else whole
        mean = damped.mean(axes, keepdim=True)
        before = fill_holes(previous, self.periodic).mean(axes, keepdim=True)
        held = before + (mean - before).clamp(-self.drift, self.drift)
        self.reach = self.reach + self.trend
        held = held.clamp(self.first_mean - self.reach, self.first_mean + self.reach)
        guarded = held + (damped - mean).clamp(-self.below, self.above)
        return guarded, (guarded - whole).square().mean(axes).sqrt() > _NOTICEABLE

    def signed(self, fields: Tensor) -> Tensor:
        """Nothing below the floor, and the nearly dry points dry."""
        return torch.where(fields <= self.dry, self.zero, torch.maximum(fields, self.floor))
