"""The frame transformer, which reads the finished frames. States are [B, *grid, D]."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.grids import AVERAGE_POOLS, extended
from phaedra_ar.networks.layers import MLP, ZeroLinear

Periodic = Sequence[bool]

# By rank. The filter's table has one entry for each mode of a periodic grid of this side.
TABLE_SIDES = {1: 64, 2: 32, 3: 8}
# Lets the filter learn faster than the layers that share its learning rate.
FILTER_GAIN = 5


class FourierFilter(nn.Module):
    """A learned function of the wavenumber, linear between the entries of a table."""

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        channels, rank, self.drafts = config.filtered_channels, len(config.grid), config.drafts
        self.side = side = TABLE_SIDES[rank]
        self.table = nn.Parameter(torch.empty(*[side] * (rank - 1), side // 2 + 1, channels, 2))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.table)

    def _response(self, size: list[int]) -> Tensor:
        table = self.table.float()
        for dim, points in enumerate(size):
            if points != self.side:
                weights = _interpolation(points, self.side, dim == len(size) - 1, table.device)
                flat = table.reshape(math.prod(size[:dim]), table.shape[dim], -1)
                table = (weights @ flat).view(*size[:dim], -1, *table.shape[dim + 1 :])
        return FILTER_GAIN * torch.view_as_complex(table.float())

    def _padded(self, sites: int) -> int:
        """Zeros beyond an open edge keep it from meeting the opposite one."""
        return 8 * math.ceil(1.4 * sites / 8) if self.drafts else 2 * sites

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        """Of the first channels of `x`, and as many."""
        grid, axes = x.shape[1:-1], tuple(range(1, x.ndim - 1))
        size = [n if wraps else self._padded(n) for n, wraps in zip(grid, periodic, strict=True)]
        spectrum = torch.fft.rfftn(x[..., : self.table.shape[-2]].float(), size, axes)
        filtered = torch.fft.irfftn(spectrum * self._response(size), size, axes)
        return filtered[(slice(None), *map(slice, grid))].to(x.dtype)


# A cached tensor must also serve a later call that needs gradients.
@lru_cache(64)
@torch.inference_mode(False)
def _interpolation(points: int, side: int, halved: bool, device: torch.device) -> Tensor:
    """[modes, entries]: the weights of a table's entries along one axis."""
    modes = (torch.fft.rfftfreq if halved else torch.fft.fftfreq)(points, 1 / side, device=device)
    entries = torch.arange(side // 2 + 1 if halved else side, device=device)
    return F.relu(1 - ((modes[:, None] - entries + side / 2) % side - side / 2).abs())


class Block(nn.Module):
    """A depthwise convolution, a Fourier filter on the first channels, and an MLP."""

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        width, rank = config.hidden_size, len(config.grid)
        self.mix = nn.Conv2d(width, width, (1, 3) if rank == 1 else 3, groups=width)
        # A depthwise convolution over three axes has no fast kernel, so the first gets its own.
        self.across_planes = nn.Conv2d(width, width, (3, 1), groups=width) if rank == 3 else None
        self.filter, self.mlp = FourierFilter(config), MLP(width)

    def _with_neighbours(self, x: Tensor, periodic: Periodic) -> Tensor:
        plane = (1, *x.shape[1:-1])[-2:]
        planes = x if x.ndim == 4 else x.reshape(-1, *plane, x.shape[-1])
        mixed = _plus_depthwise(self.mix, planes, (False, *periodic)[-2:])
        if self.across_planes is not None:
            columns = mixed.view(x.shape).flatten(2, 3)
            mixed = _plus_depthwise(self.across_planes, columns, (periodic[0], False))
        return mixed.view(x.shape)

    def forward(self, x: Tensor, periodic: Periodic, gain: Tensor | None = None) -> Tensor:
        """`gain` multiplies the MLP's input: [B or 1, 1, ..., D]."""
        mixed = self._with_neighbours(x, periodic)
        filtered = self.filter(x, periodic)
        mixed = mixed + F.pad(filtered, (0, x.shape[-1] - filtered.shape[-1]))
        return x + self.mlp(mixed, gain)


def _plus_depthwise(layer: nn.Conv2d, x: Tensor, periodic: Periodic) -> Tensor:
    """Of [B, h, w, D]. padding_mode="circular" is much slower, and cannot wrap one axis alone."""
    padding = []
    for dim, wraps, taps in zip((1, 2), periodic, layer.kernel_size, strict=True):
        x = extended(x, dim, 1, 1, True) if wraps and taps > 1 else x
        padding.append(0 if wraps else taps // 2)
    weight = layer.weight + _identity(layer.kernel_size, x.device)
    near = F.conv2d(
        x.permute(0, 3, 1, 2), weight.to(layer.weight), layer.bias, 1, padding, 1, x.shape[-1]
    )
    return near.permute(0, 2, 3, 1)


@lru_cache(16)
@torch.inference_mode(False)
def _identity(taps: tuple[int, ...], device: torch.device) -> Tensor:
    kernel = torch.zeros(taps, device=device)
    kernel[taps[0] // 2, taps[1] // 2] = 1
    return kernel


class Attention(nn.Module):
    """Between groups of sites in the context frames, with rotary positions in space and time."""

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        width, self.heads, self.group = (
            config.hidden_size,
            config.attention_heads,
            config.attention_group,
        )
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.out = ZeroLinear(width, width)

    def forward(self, x: Tensor, earlier: Tensor, periodic: Periodic) -> Tensor:
        """`earlier` [B, K - 1, *grid, D] embeds the frames before the newest, nearest first."""
        grid, frames = x.shape[1:-1], torch.cat([x[:, None], earlier], 1)
        group = [min(self.group, sites) for sites in grid]
        pooled = AVERAGE_POOLS[len(grid)](
            frames.flatten(0, 1).movedim(-1, 1), group, ceil_mode=True
        )
        groups = F.rms_norm(pooled.movedim(1, -1).unflatten(0, (len(x), -1)), x.shape[-1:])
        q, k, v = (
            rearrange(part.flatten(1, -2), "B N (H D) -> B H N D", H=self.heads)
            for part in (self.query(groups[:, :1]), *self.key_value(groups).chunk(2, -1))
        )
        angles = _angles(groups.shape[1:-1], (False, *periodic), q.shape[-1] // 2, x.device)
        mixed = F.scaled_dot_product_attention(
            _rotated(q, angles[: q.shape[2]]), _rotated(k, angles), v
        )
        update = self.out(rearrange(mixed, "B H N D -> B N (H D)")).unflatten(1, groups.shape[2:-1])
        for dim, sites in enumerate(grid, 1):
            update = update.repeat_interleave(self.group, dim).narrow(dim, 0, sites)
        return x + update


@lru_cache(64)
@torch.inference_mode(False)
def _angles(shape: torch.Size, wraps: tuple[bool, ...], count: int, device: torch.device) -> Tensor:
    """[positions, count]. A periodic axis makes whole turns, so that its ends are neighbours."""
    places = torch.meshgrid(*(torch.arange(n, device=device) for n in shape), indexing="ij")
    rank, rates = len(shape) - 1, [[0.0] * count for _ in shape]
    # Each axis of the grid takes two pairs, and then time takes one.
    turns = [*range(1, rank + 1)] * 2 + [0]
    for pair in range(count):
        cycle, turn = divmod(pair, len(turns))
        axis, order = turns[turn], cycle + (rank <= turn < 2 * rank)
        rates[axis][pair] = 2 * torch.pi * order / shape[axis] if wraps[axis] else 0.5**order
    positions = torch.stack(places, -1).flatten(0, -2)
    return (positions[..., None] * torch.tensor(rates, device=device)).sum(1)


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    (first, second), cos, sin = x.chunk(2, -1), angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class FrameTransformer(nn.Module):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        # A network that drafts folds the history into the newest frame's embedding.
        width, lags = config.hidden_size, 0 if config.drafts else config.context - 1
        self.history = nn.ModuleList(ZeroLinear(width, width) for _ in range(lags))
        self.blocks = nn.ModuleList()
        for index in range(config.num_hidden_layers):
            attends = index % config.attention_every == config.attention_every // 2
            self.blocks.extend([Attention(config), Block(config)] if attends else [Block(config)])

    def forward(self, frames: Tensor, periodic: Periodic, gains: Sequence[Tensor] = ()) -> Tensor:
        """From the embedded context [B, K, *grid, D], newest first. `gains` are one a `Block`."""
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
