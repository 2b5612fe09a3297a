"""Margins around fields, which wrap around a periodic axis and repeat the edge of any other."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

CONVOLUTIONS = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
AVERAGE_POOLS = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}
Result = TypeVar("Result")


def constant(function: Callable[..., Result]) -> Callable[..., Result]:
    """Caches tensors that depend only on sizes, so that a step copies nothing to its device.

    They are made outside inference mode, since a later call may need gradients.
    """
    return lru_cache(256)(torch.inference_mode(False)(function))


@constant
def as_constant(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def taken(x: Tensor, dim: int, places: Sequence[int]) -> Tensor:
    """The entries of `x` at these places along `dim`."""
    if list(places) == list(range(x.shape[dim])):
        return x
    return x.index_select(dim, as_constant(tuple(places), x.device, torch.long))


def extended(x: Tensor, dim: int, before: int, after: int, wraps: bool) -> Tensor:
    """Adds margins along one axis."""
    size = x.shape[dim]
    if not (before or after):
        return x
    if wraps and max(before, after) <= size:
        return torch.cat([x.narrow(dim, size - before, before), x, x.narrow(dim, 0, after)], dim)
    places = torch.arange(-before, size + after, device=x.device)
    return x.index_select(dim, places % size if wraps else places.clamp(0, size - 1))


def with_margin(fields: Tensor, width: int, periodic: Sequence[bool]) -> Tensor:
    """Adds a margin along each of the last axes, one for each flag."""
    for dim, wraps in enumerate(periodic, -len(periodic)):
        fields = extended(fields, dim, width, width, wraps)
    return fields


def windowed(fields: Tensor, window: Iterable[slice]) -> Tensor:
    """Takes a slice along each of the last axes."""
    index: Any = (..., *window)
    return fields[index]


def per_channel(values: Tensor, rank: int) -> Tensor:
    """Turns [..., C] into [..., C, 1, ...], which broadcasts against fields."""
    return values[(..., *[None] * rank)]
