"""The frame transformer, which reads the finished frames. States are [B, h, w, D]."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.layers import MLP, ZeroLinear

Periodic = tuple[bool, bool]

# The filter's table has one entry for each mode of a periodic grid of this side.
TABLE_SIDE = 32
# Lets the filter learn faster than the layers that share its learning rate.
FILTER_GAIN = 5


class FourierFilter(nn.Module):
    """A learned function of the wavenumber, linear between the entries of a table."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(TABLE_SIDE, TABLE_SIDE // 2 + 1, channels, 2))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.table)

    def _response(self, size: list[int]) -> Tensor:
        table = self.table.float()
        if size != [TABLE_SIDE, TABLE_SIDE]:
            entries = torch.arange(TABLE_SIDE, device=table.device)
            rows = torch.fft.fftfreq(size[0], 1 / TABLE_SIDE, device=table.device)
            columns = torch.fft.rfftfreq(size[1], 1 / TABLE_SIDE, device=table.device)
            apart = (rows[:, None] - entries + TABLE_SIDE / 2) % TABLE_SIDE - TABLE_SIDE / 2
            down, across = (
                F.relu(1 - d.abs()) for d in (apart, columns[:, None] - entries[: table.shape[1]])
            )
            table = torch.einsum("ai,ijcp,bj->abcp", down, table, across).float()
        return FILTER_GAIN * torch.view_as_complex(table.contiguous())

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        h, w = x.shape[1:3]
        # Zeros beyond an open edge keep it from meeting the opposite one.
        size = [n if wraps else 2 * n for n, wraps in zip((h, w), periodic, strict=True)]
        spectrum = torch.fft.rfft2(x[..., : self.table.shape[2]].float(), size, (1, 2))
        filtered = torch.fft.irfft2(spectrum * self._response(size), size, (1, 2))[:, :h, :w]
        return F.pad(filtered.to(x.dtype), (0, x.shape[-1] - filtered.shape[-1]))


class Block(nn.Module):
    """A depthwise convolution, a Fourier filter on the first channels, and an MLP."""

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.mix = nn.Conv2d(width, width, 3, groups=width)
        self.filter, self.mlp = FourierFilter(config.filtered_channels), MLP(width)

    def forward(self, x: Tensor, earlier: Tensor, periodic: Periodic) -> Tensor:
        wide = x
        # padding_mode="circular" is much slower, and cannot wrap one axis alone.
        for dim in (dim for dim, wraps in zip((1, 2), periodic, strict=True) if wraps):
            wide = torch.cat([wide.narrow(dim, -1, 1), wide, wide.narrow(dim, 0, 1)], dim)
        padding = [int(not wraps) for wraps in periodic]
        near = F.conv2d(
            wide.permute(0, 3, 1, 2), self.mix.weight, self.mix.bias, 1, padding, 1, x.shape[-1]
        )
        return x + self.mlp(x + near.permute(0, 2, 3, 1) + self.filter(x, periodic))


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
        """`earlier` [B, K - 1, h, w, D] embeds the frames before the newest, nearest first."""
        frames = rearrange(torch.cat([x[:, None], earlier], 1), "B T h w D -> (B T) D h w")
        groups = F.avg_pool2d(frames, self.group, ceil_mode=True) if self.group > 1 else frames
        groups = F.rms_norm(rearrange(groups, "(B T) D h w -> B T h w D", B=len(x)), x.shape[-1:])
        split = "B T h w (H D) -> B H (T h w) D"
        q, k, v = (
            rearrange(part, split, H=self.heads)
            for part in (self.query(groups[:, :1]), *self.key_value(groups).chunk(2, -1))
        )
        angles = _angles(groups.shape[1:4], (False, *periodic), q.shape[-1] // 2, x.device)
        mixed = F.scaled_dot_product_attention(
            _rotated(q, angles[: q.shape[2]]), _rotated(k, angles), v
        )
        update = self.out(rearrange(mixed, "B H (h w) D -> B h w (H D)", h=groups.shape[2]))
        update = update.repeat_interleave(self.group, 1).repeat_interleave(self.group, 2)
        return x + update[:, : x.shape[1], : x.shape[2]]


def _angles(shape: torch.Size, wraps: tuple[bool, ...], count: int, device: torch.device) -> Tensor:
    """[positions, count]. A periodic axis makes whole turns, so that its ends are neighbours."""
    places = torch.meshgrid(*(torch.arange(n, device=device) for n in shape), indexing="ij")
    columns = []
    for pair in range(count):
        # One pair in five turns with time, and the others with the two axes.
        axis, rank = (1, 2, 1, 2, 0)[pair % 5], pair // 5 + (pair % 5 in (2, 3))
        rate = 2 * torch.pi * rank / shape[axis] if wraps[axis] else 0.5**rank
        columns.append(places[axis].flatten() * float(rate))
    return torch.stack(columns, 1)


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    (first, second), cos, sin = x.chunk(2, -1), angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class FrameTransformer(nn.Module):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.history = nn.ModuleList(ZeroLinear(width, width) for _ in range(config.context - 1))
        self.blocks = nn.ModuleList()
        for index in range(config.num_hidden_layers):
            attends = index % config.attention_every == config.attention_every // 2
            self.blocks.extend([Attention(config), Block(config)] if attends else [Block(config)])

    def forward(self, frames: Tensor, periodic: Periodic) -> Tensor:
        """From the embedded context [B, K, h, w, D], newest first."""
        x = newest = frames[:, 0]
        for lag, layer in enumerate(self.history, 1):
            x = x + layer(newest - frames[:, lag])
        for block in self.blocks:
            x = block(x, frames[:, 1:], periodic)
        return x
