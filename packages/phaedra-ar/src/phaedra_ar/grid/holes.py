"""Continues fields into their holes, which are NaN. No function branches on the values."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grid.padding import AVERAGE_POOLS, extended, windowed, with_margin
from phaedra_ar.grid.spectra import frequencies, with_gains

# Enough for holes some 30 points wide.
_INPAINTING_STEPS, _PRECONDITIONER_SHIFT = 30, 0.1
# Below this share of its first size, a squared residual is only float32's rounding.
_CONVERGED = 1e-10
_INTERPOLATIONS = {1: "linear", 2: "bilinear", 3: "trilinear"}


def has_holes(fields: Tensor) -> bool:
    """Looks at the values, and so belongs before a rollout and not inside its steps."""
    return bool(fields.detach().sum().isnan())


def grid_mean(fields: Tensor, rank: int) -> Tensor:
    """The mean of the points that are not NaN, or 0 without any. The grid's axes are kept."""
    axes, known = tuple(range(-rank, 0)), ~fields.isnan()
    total = torch.where(known, fields, 0).sum(axes, keepdim=True)
    return total / known.sum(axes, keepdim=True).clamp(min=1)


def fill_holes(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Replaces NaN by a smooth, differentiable continuation of the points around it."""
    known = ~fields.reshape(-1, 1, *fields.shape[-len(periodic) :]).isnan()
    sums = torch.where(known, fields.reshape(known.shape), 0)
    return _from_coarser(sums, known.to(fields.dtype), periodic).reshape(fields.shape)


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
    return torch.lerp(windowed(finer, (slice(2, 2 + n) for n in size)), means, weights)


def inpaint(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Fills the holes as a thin plate would, which solves Laplace(Laplace(u)) = 0 in them.

    It is slower than `fill_holes` and has no gradient. SciPy's conjugate gradients take one field
    at a time and run only on the host, so this is the same method for a batch on any device.
    """
    size, axes = fields.shape[-len(periodic) :], tuple(range(-len(periodic), 0))
    x = fields.detach().reshape(-1, 1, *size)
    holes, x = x.isnan().to(x.dtype), fill_holes(x, periodic)
    rates = frequencies(tuple(size), tuple(periodic), x.device)
    curvatures = (2 - 2 * torch.cos(2 * torch.pi * rates)).sum(0, keepdim=True)
    preconditioner = (curvatures + _PRECONDITIONER_SHIFT) ** -2

    def bending(values: Tensor) -> Tensor:
        return laplacian(laplacian(values, periodic), periodic) * holes

    residual, direction, sizes = -bending(x), torch.zeros_like(x), []
    for _ in range(_INPAINTING_STEPS):
        smoothed = with_gains(residual, preconditioner.to(x.dtype), periodic) * holes
        sizes.append((residual * smoothed).sum(axes, keepdim=True))
        # A field that has converged stands still. Further steps would divide rounding errors.
        active = sizes[-1] > _CONVERGED * sizes[0]
        direction = smoothed + torch.where(active, sizes[-1] / sizes[-2:][0], 0) * direction
        pushed = bending(direction)
        curvature = (direction * pushed).sum(axes, keepdim=True)
        length = torch.where(active & (curvature > 0), sizes[-1] / curvature, 0)
        x, residual = x + length * direction, residual - length * pushed
    return x.reshape(fields.shape)


def laplacian(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    total = -2 * len(periodic) * fields
    for dim, wraps in enumerate(periodic, -len(periodic)):
        wide, size = extended(fields, dim, 1, 1, wraps), fields.shape[dim]
        total = total + wide.narrow(dim, 0, size) + wide.narrow(dim, 2, size)
    return total
