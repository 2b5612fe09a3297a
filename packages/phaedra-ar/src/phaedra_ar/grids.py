"""Operations on fields [B, C, *grid] of any rank: margins, holes and bands of wavenumbers."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

CONVOLUTIONS = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
AVERAGE_POOLS = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}
# Enough for holes some 30 points wide.
_INPAINTING_STEPS, _PRECONDITIONER_SHIFT = 30, 0.1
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


def inpaint(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    """As `fill_holes`, but bent as little as a thin plate. It is slower, and has no gradient."""
    if (start := fill_holes(fields, periodic)) is fields:
        return fields
    holes, x = fields.isnan().to(fields.dtype), start.detach()
    bands = Bands(fields.shape[-len(periodic) :], periodic, fields.device)
    response = (bands.curvatures.to(fields.device) + _PRECONDITIONER_SHIFT) ** -2

    def bending(values: Tensor) -> Tensor:
        return _laplacian(_laplacian(values, periodic), periodic) * holes

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(bands.axes, keepdim=True).clamp(min=1e-20)

    # Preconditioned conjugate gradients, for each field by itself.
    residual, direction, size = -bending(x), torch.zeros_like(x), x.new_ones(())
    for _ in range(_INPAINTING_STEPS):
        smoothed = bands.fields(bands.spectrum(residual) * response) * holes
        size, before = dot(residual, smoothed), size
        direction = smoothed.addcmul(size / before, direction)
        length = size / dot(direction, pushed := bending(direction))
        x, residual = x.addcmul(length, direction), residual.addcmul(length, pushed, value=-1)
    return x


def _laplacian(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    total = torch.zeros_like(fields)
    for dim, wraps in enumerate(periodic, -len(periodic)):
        steps, inner = fields.diff(dim=dim), fields.shape[dim] - 1
        total.narrow(dim, 0, inner).add_(steps)
        total.narrow(dim, 1, inner).sub_(steps)
        if wraps:
            seam = fields.select(dim, 0) - fields.select(dim, -1)
            total.select(dim, -1).add_(seam)
            total.select(dim, 0).sub_(seam)
    return total


class Bands:
    """Rings of wavenumbers, two to an octave. Band 0 is the mean.

    An open axis is mirrored first, so that its ends do not pass for a jump.
    """

    def __init__(self, size: Sequence[int], periodic: Sequence[bool], device: torch.device) -> None:
        self.size, self.periodic, self.axes = size, periodic, tuple(range(-len(size), 0))
        self.whole = [n if wraps else 2 * n for n, wraps in zip(size, periodic, strict=True)]
        rates = [*map(torch.fft.fftfreq, self.whole[:-1]), torch.fft.rfftfreq(self.whole[-1])]
        self.rates = torch.stack(torch.meshgrid(rates, indexing="ij"))
        cycles = self.rates.norm(dim=0) * max(self.whole)
        rings = (2 * cycles.clamp(min=0.7).log2() + 1e-3).floor().long()
        self.band = rings.unique(return_inverse=True)[1].to(device)
        self.count = int(self.band.max()) + 1

    @property
    def curvatures(self) -> Tensor:
        """Minus the discrete Laplacian's factor on each mode."""
        return (2 - 2 * torch.cos(2 * torch.pi * self.rates)).sum(0)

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
        return self.fields(spectrum * gains[..., self.band])

    def fields(self, spectrum: Tensor) -> Tensor:
        whole = torch.fft.irfftn(spectrum, self.whole, self.axes, "forward")
        return whole[(..., *map(slice, self.size))]
