"""Operations on fields [B, C, *grid] of any rank: margins, holes and bands of wavenumbers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

AVERAGE_POOLS = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}
_INTERPOLATIONS = {1: "linear", 2: "bilinear", 3: "trilinear"}


def extended(x: Tensor, dim: int, before: int, after: int, wraps: bool) -> Tensor:
    """With margins along `dim`, which wrap around or repeat the edge."""
    size = x.shape[dim]
    if wraps and max(before, after) <= size:
        return torch.cat([x.narrow(dim, size - before, before), x, x.narrow(dim, 0, after)], dim)
    places = torch.arange(-before, size + after, device=x.device)
    return x.index_select(dim, places % size if wraps else places.clamp(0, size - 1))


def with_margin(fields: Tensor, width: int, periodic: Sequence[bool]) -> Tensor:
    for dim, wraps in enumerate(periodic, -len(periodic)):
        fields = extended(fields, dim, width, width, wraps)
    return fields


def grid_mean(fields: Tensor, rank: int) -> Tensor:
    """Over the points that are not NaN, with the grid's axes kept. 0 where there are none."""
    axes = tuple(range(-rank, 0))
    known = (~fields.isnan()).sum(axes, keepdim=True)
    return fields.nansum(axes, keepdim=True) / known.clamp(min=1)


def per_channel(values: Tensor, rank: int) -> Tensor:
    """[..., C] as [..., C, 1, ...], to broadcast against fields."""
    return values[(..., *[None] * rank)]


def fill_holes(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    """NaN is replaced by a smooth, differentiable continuation of the points around it."""
    # A sum is the quickest way to find that there are none.
    if not fields.detach().sum().isnan():
        return fields
    holes, shape = fields.isnan(), (-1, 1, *fields.shape[-len(periodic) :])
    sums, weights = fields.nan_to_num().reshape(shape), (~holes).reshape(shape).to(fields.dtype)
    return _from_coarser(sums, weights, periodic).view_as(fields)


def _from_coarser(sums: Tensor, weights: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Each level keeps what it knows, and takes the rest from a grid of half the size."""
    size, rank = sums.shape[2:], len(periodic)
    means = sums / weights.clamp(min=1e-6)
    if max(size) == 1:
        return means
    kernel = [min(n, 2) for n in size]
    halves = (AVERAGE_POOLS[rank](x, kernel, ceil_mode=True) for x in (sums, weights))
    coarse = with_margin(_from_coarser(next(halves), next(halves), periodic), 1, periodic)
    finer = F.interpolate(coarse, scale_factor=2, mode=_INTERPOLATIONS[rank])
    return torch.lerp(
        finer[(slice(None), slice(None), *(slice(2, 2 + n) for n in size))], means, weights
    )


class Bands:
    """Rings of wavenumbers, two to an octave. Band 0 is the mean.

    An open axis is mirrored first, so that its ends do not pass for a jump.
    """

    def __init__(self, size: Sequence[int], periodic: Sequence[bool], device: torch.device) -> None:
        self.size, self.periodic, self.axes = size, periodic, tuple(range(-len(size), 0))
        self.whole = [n if wraps else 2 * n for n, wraps in zip(size, periodic, strict=True)]
        rates = [*map(torch.fft.fftfreq, self.whole[:-1]), torch.fft.rfftfreq(self.whole[-1])]
        cycles = torch.stack(torch.meshgrid(rates, indexing="ij")).norm(dim=0) * max(self.whole)
        rings = (2 * cycles.clamp(min=0.7).log2() + 1e-3).floor().long()
        self.band = rings.unique(return_inverse=True)[1].to(device)
        self.count = int(self.band.max()) + 1

    def spectrum(self, fields: Tensor) -> Tensor:
        for dim, wraps in zip(self.axes, self.periodic, strict=True):
            fields = fields if wraps else torch.cat([fields, fields.flip(dim)], dim)
        return torch.fft.rfftn(fields, dim=self.axes, norm="forward")

    def energy(self, spectrum: Tensor) -> Tensor:
        """[..., bands]."""
        power = (spectrum.real.square() + spectrum.imag.square()).flatten(self.axes[0])
        totals = power.new_zeros(*power.shape[:-1], self.count)
        return totals.index_add(-1, self.band.flatten(), power)

    def scaled(self, spectrum: Tensor, gains: Tensor) -> Tensor:
        """The fields whose bands have been multiplied by `gains` [..., bands]."""
        whole = torch.fft.irfftn(spectrum * gains[..., self.band], self.whole, self.axes, "forward")
        return whole[(..., *map(slice, self.size))]
