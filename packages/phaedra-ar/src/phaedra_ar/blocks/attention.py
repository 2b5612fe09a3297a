"""Attention between groups of sites."""

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.blocks.layers import ZeroLinear
from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.grid.padding import AVERAGE_POOLS, constant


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

    def forward(self, x: Tensor, earlier: Tensor, periodic: Sequence[bool]) -> Tensor:
        """`earlier` [B, K - 1, *grid, D] embeds the frames before the newest, nearest first."""
        grid, frames = x.shape[1:-1], torch.cat([x[:, None], earlier], 1)
        group = [min(self.group, sites) for sites in grid]
        pooled = AVERAGE_POOLS[len(grid)](
            frames.flatten(0, 1).movedim(-1, 1), group, ceil_mode=True
        )
        groups = F.rms_norm(pooled.movedim(1, -1).unflatten(0, (-1, frames.shape[1])), x.shape[-1:])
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


@constant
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
