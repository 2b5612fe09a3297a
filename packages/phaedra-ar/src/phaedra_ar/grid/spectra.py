"""Filters that multiply each Fourier mode of a field by a factor of its own."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.padding import constant, taken, windowed

# On a CPU, matrix products beat the FFT up to this many points a side, and from this many channels.
_LONGEST_BY_PRODUCTS, _FEWEST_BY_PRODUCTS = 48, 8


def filtered(x: Tensor, response: Tensor, size: Sequence[int]) -> Tensor:
    """Filters `x` [B, *grid, F], which is first padded with zeros to `size`.

    `response` [*modes, F, 2] holds the complex factors, in the order of `torch.fft.rfftn`.
    """
    suits_products = max(size) <= _LONGEST_BY_PRODUCTS and x.shape[-1] >= _FEWEST_BY_PRODUCTS
    if (x.is_cpu and suits_products) or torch.onnx.is_in_onnx_export():
        return filtered_by_products(x, response, size)
    grid, axes = x.shape[1:-1], tuple(range(1, x.ndim - 1))
    spectrum = torch.fft.rfftn(x, size, axes) * torch.view_as_complex(response)
    return torch.fft.irfftn(spectrum, size, axes)[(slice(None), *map(slice, grid))]


def filtered_by_products(x: Tensor, response: Tensor, size: Sequence[int]) -> Tensor:
    """Does what `filtered` does by matrix products, which ONNX runtimes always do faster."""
    axes, y = _products(tuple(x.shape[1:]), tuple(size), x.dtype), x
    for forward, _, rest in reversed(axes):
        y = forward @ y.reshape(-1, forward.shape[1], rest)
    straight, crossed = _factors(response, x.shape[-1])
    y = y.view(-1, *crossed.shape)
    y = y * straight + taken(y, 1, (1, 0)) * crossed
    for _, inverse, rest in axes:
        y = inverse @ y.view(-1, inverse.shape[1], rest)
    return y.view(x.shape)


@derived
def _factors(response: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """What a complex product multiplies the same part by, and the other part."""
    real, imaginary = response.expand(*response.shape[:-2], channels, 2).flatten(0, -2).unbind(1)
    return real.contiguous(), torch.stack([-imaginary, imaginary])


@derived
def _products(
    shape: tuple[int, ...], size: tuple[int, ...], dtype: torch.dtype
) -> list[tuple[Tensor, Tensor, int]]:
    """For each axis of [*grid, F]: both transforms, and the values that follow it in a spectrum."""
    spectrum, products = (*size[:-1], size[-1] // 2 + 1, shape[-1]), []
    for axis, points in enumerate(size):
        matrices = _transforms(shape[axis], points, axis == len(size) - 1)
        forward, inverse = (torch.tensor(matrix, dtype=dtype) for matrix in matrices)
        products.append((forward, inverse, math.prod(spectrum[axis + 1 :])))
    return products


@lru_cache(64)
def _transforms(points: int, size: int, halved: bool) -> tuple[np.ndarray, np.ndarray]:
    """The real matrices of one axis's Fourier transform and of its inverse.

    The transform's rows hold all real parts and then all imaginary parts. It reads real values
    on the `halved` axis, and pairs of parts on any other.
    """
    modes = np.arange(size // 2 + 1 if halved else size)
    waves = np.exp(-2j * np.pi * np.outer(modes, np.arange(points)) / size)
    waves = waves if halved else np.stack([waves, 1j * waves], -1).reshape(size, -1)
    forward = np.concatenate([waves.real, waves.imag])
    # A mode of the halved axis also stands for its conjugate, unless it is its own.
    counts = np.tile(1 + halved * (2 * modes % size > 0), 2)
    return forward, np.ascontiguousarray(forward.T * counts / size)


def mirrored(fields: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Joins each open axis to its mirror image, so that its ends do not pass for a jump."""
    for dim, wraps in enumerate(periodic, -len(periodic)):
        fields = fields if wraps else torch.cat([fields, fields.flip(dim)], dim)
    return fields


@constant
def frequencies(size: tuple[int, ...], periodic: tuple[bool, ...], device: torch.device) -> Tensor:
    """Cycles per point along each axis, [rank, *modes], for the modes of a mirrored field."""
    *others, last = (n if wraps else 2 * n for n, wraps in zip(size, periodic, strict=True))
    rates = [*map(torch.fft.fftfreq, others), torch.fft.rfftfreq(last)]
    return torch.stack(torch.meshgrid(rates, indexing="ij")).to(device)


def with_gains(fields: Tensor, gains: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Multiplies the `frequencies` of `fields` [B, C, *grid] by real `gains` [C or 1, *modes]."""
    whole = mirrored(fields, periodic).movedim(1, -1)
    response = F.pad(gains.movedim(0, -1)[..., None], (0, 1)).contiguous()
    result = filtered(whole, response, whole.shape[1:-1]).movedim(-1, 1)
    return windowed(result, map(slice, fields.shape[2:]))
