"""The frame transformer, which reads the finished frames. States are [B, *sites, D]."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.blocks.attention import Attention
from phaedra_ar.blocks.fourier import FourierFilter
from phaedra_ar.blocks.layers import MLP, ZeroLinear
from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.padding import constant


class Block(nn.Module):
    """A depthwise convolution, an optional Fourier filter on the first channels, and an MLP."""

    def __init__(self, config: PhaedraARConfig, filters: bool) -> None:
        super().__init__()
        width, rank = config.hidden_size, len(config.grid)
        self.mix = nn.Conv2d(width, width, (1, 3) if rank == 1 else 3, groups=width)
        # A depthwise convolution over three axes has no fast kernel, so the first gets its own.
        self.across_planes = nn.Conv2d(width, width, (3, 1), groups=width) if rank == 3 else None
        self.filter = FourierFilter(config) if filters else None
        self.mlp = MLP(width, config.gated_mlps)

    def forward(self, x: Tensor, periodic: Sequence[bool], gain: Tensor | None = None) -> Tensor:
        """`gain` [B or 1, 1, ..., D] multiplies the MLP's input."""
        mixed = self._with_neighbours(x, periodic)
        if self.filter is not None:
            far = self.filter(x, periodic)
            mixed = mixed + F.pad(far, (0, x.shape[-1] - far.shape[-1]))
        return x + self.mlp(mixed, gain)

    def _with_neighbours(self, x: Tensor, periodic: Sequence[bool]) -> Tensor:
        if self.across_planes is None:
            return _plus_depthwise(self.mix, x, (1, *x.shape[1:-1])[-2:], (False, *periodic)[-2:])
        depth, *plane = x.shape[1:-1]
        mixed = _plus_depthwise(self.mix, x, tuple(plane), tuple(periodic[1:]))
        columns = (depth, math.prod(plane))
        return _plus_depthwise(self.across_planes, mixed, columns, (periodic[0], False))


def _plus_depthwise(
    layer: nn.Conv2d, x: Tensor, size: tuple[int, ...], periodic: tuple[bool, ...]
) -> Tensor:
    """Adds the layer's result to `x`, which is taken as planes of `size`.

    `padding_mode="circular"` is much slower.
    """
    weight, bias, zeros, places, padded = _depthwise(layer, size, periodic)
    planes, width = x, x.shape[-1]
    if places is not None:
        planes = x.reshape(-1, size[0] * size[1], width).index_select(1, places)
    planes = planes.reshape(-1, *padded, width).permute(0, 3, 1, 2)
    near = F.conv2d(planes, weight, bias, padding=zeros, groups=width)
    return near.permute(0, 2, 3, 1).reshape(x.shape)


@derived
def _depthwise(
    layer: nn.Conv2d, size: tuple[int, ...], periodic: tuple[bool, ...]
) -> tuple[Tensor, Tensor | None, list[int], Tensor | None, tuple[int, ...]]:
    """The kernel and bias, the margins of zeros, and the places and size of a wrapped plane."""
    reaches, device = [taps // 2 for taps in layer.kernel_size], layer.weight.device
    wrapped = tuple(reach * wraps for reach, wraps in zip(reaches, periodic, strict=True))
    zeros = [reach - margin for reach, margin in zip(reaches, wrapped, strict=True)]
    weight = (layer.weight + _identity(layer.kernel_size, device)).to(layer.weight.dtype)
    if not any(wrapped):
        return weight, layer.bias, zeros, None, size
    places = _wrapped_places(size, wrapped, device)
    return weight, layer.bias, zeros, places.flatten(), places.shape


@constant
def _wrapped_places(
    size: tuple[int, ...], margins: tuple[int, ...], device: torch.device
) -> Tensor:
    rows, columns = (
        torch.arange(-margin, n + margin, device=device) % n
        for n, margin in zip(size, margins, strict=True)
    )
    return rows[:, None] * size[1] + columns


@constant
def _identity(taps: tuple[int, ...], device: torch.device) -> Tensor:
    kernel = torch.zeros(taps, device=device)
    kernel[taps[0] // 2, taps[1] // 2] = 1
    return kernel


class FrameTransformer(nn.Module):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        # The other networks fold the history into the newest frame's embedding.
        width, lags = config.hidden_size, (config.context - 1) * config.is_first_gpt
        self.history = nn.ModuleList(ZeroLinear(width, width) for _ in range(lags))
        self.blocks = nn.ModuleList()
        for index in range(config.num_hidden_layers):
            if _has_turn(index, config.attention_every):
                self.blocks.append(Attention(config))
            self.blocks.append(Block(config, _has_turn(index, config.filter_every)))

    def forward(
        self, frames: Tensor, periodic: Sequence[bool], gains: Sequence[Tensor] = ()
    ) -> Tensor:
        """Reads the embedded context [B, K, *sites, D], newest first. Each `Block` takes a gain."""
        x = newest = frames[:, 0]
        for lag, layer in enumerate(self.history, 1):
            x = x + layer(newest - frames[:, lag])
        remaining = iter(gains)
        for block in self.blocks:
            if isinstance(block, Attention):
                x = block(x, frames[:, 1:], periodic)
            else:
                x = block(x, periodic, next(remaining, None))
        return x


def _has_turn(index: int, every: int) -> bool:
    return every > 0 and index % every == every // 2
