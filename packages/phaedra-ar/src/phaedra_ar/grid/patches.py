"""Fields cut into the patches that the frame transformer takes for sites, and joined again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grid.padding import constant, extended

# Points a side, by rank. They need not be the tokenizer's.
PATCH_SIDES = {1: 2, 2: 4, 3: 2}
# In patches, around a periodic axis that patches do not tile.
_SEAM_MARGIN = 2
_SPLIT_AXES = {1: "(w c)", 2: "(h b) (w c)", 3: "(d a) (h b) (w c)"}
_SITE_AXES = {1: "w C (c)", 2: "h w C (b c)", 3: "d h w C (a b c)"}


def to_patches(fields: Tensor, patch: Sequence[int]) -> Tensor:
    """Turns [B, C, *grid] into [B, *sites, C, points]."""
    rank = len(patch)
    sides = dict(zip("abc"[-rank:], patch, strict=True))
    return rearrange(fields, f"B C {_SPLIT_AXES[rank]} -> B {_SITE_AXES[rank]}", **sides)


def from_patches(patches: Tensor, patch: Sequence[int]) -> Tensor:
    rank = len(patch)
    sides = dict(zip("abc"[-rank:], patch, strict=True))
    return rearrange(patches, f"B {_SITE_AXES[rank]} -> B C {_SPLIT_AXES[rank]}", **sides)


def sites_of(size: Sequence[int]) -> int:
    return math.prod(math.ceil(points / PATCH_SIDES[len(size)]) for points in size)


def spread_offsets(rank: int) -> list[tuple[int, ...]]:
    """A few offsets that between them take every place in a patch along each axis."""
    side = PATCH_SIDES[rank]
    mixed = [*range(0, side, 2), *range(1, side, 2)]
    return [(first, mixed[first], first)[:rank] for first in range(side)]


@dataclass(frozen=True)
class Patching:
    """Patches that start `offsets` points before the field's corner."""

    size: tuple[int, ...]
    periodic: tuple[bool, ...]
    offsets: tuple[int, ...]

    @property
    def side(self) -> int:
        return PATCH_SIDES[len(self.size)]

    @cached_property
    def wraps(self) -> tuple[bool, ...]:
        """Whether the sites wrap around each axis."""
        return tuple(
            w and n % self.side == 0 for n, w in zip(self.size, self.periodic, strict=True)
        )

    def margins(self, axis: int) -> tuple[int, int]:
        """The points that are added before and after an axis whose sites do not wrap."""
        seam, size = _SEAM_MARGIN * self.side * self.periodic[axis], self.size[axis]
        whole = self.side * math.ceil((size + self.side - 1) / self.side) + 2 * seam
        return (before := seam + self.offsets[axis]), whole - size - before

    @property
    def sites(self) -> list[int]:
        return [
            (size + (0 if self.wraps[axis] else sum(self.margins(axis)))) // self.side
            for axis, size in enumerate(self.size)
        ]

    def cut(self, fields: Tensor) -> Tensor:
        """Turns [B, C, *grid] into [B, *sites, C, points]."""
        for axis, wraps in enumerate(self.wraps):
            if not wraps:
                fields = extended(fields, 2 + axis, *self.margins(axis), self.periodic[axis])
            elif self.offsets[axis]:
                fields = fields.roll(self.offsets[axis], 2 + axis)
        return to_patches(fields, [self.side] * len(self.size))

    def join(self, patches: Tensor, lead: int = 0) -> Tensor:
        """The inverse of `cut`, for patches that start `lead` points before their sites."""
        fields = from_patches(patches, [self.side] * len(self.size))
        for axis, wraps in enumerate(self.wraps):
            if not wraps:
                fields = fields.narrow(2 + axis, self.margins(axis)[0] + lead, self.size[axis])
            elif shift := self.offsets[axis] + lead:
                fields = fields.roll(-shift, 2 + axis)
        return fields

    def blend(self, windows: Tensor) -> Tensor:
        """Adds up windows that reach half a patch beyond their sites on every side.

        They are [B, *sites, 2, ..., C, points], with an axis of two halves for each of the grid's.
        """
        rank = len(self.size)
        for dim, wraps in enumerate(self.wraps, 1):
            first, second = windows.unbind(1 + rank)
            if wraps:
                windows = first + second.roll(1, dim)
            else:
                later = (0, 0) * (first.ndim - 1 - dim)
                windows = F.pad(first, (*later, 0, 1)) + F.pad(second, (*later, 1, 0))
        return self.join(windows, self.side // 2)


@constant
def window_taper(rank: int, device: torch.device) -> Tensor:
    """Weights [2 ** rank, points] that fall towards a window's rim and add up to 1 in `blend`."""
    side = PATCH_SIDES[rank]
    rising = (torch.arange(side, device=device) + 0.5) / side
    along, taper = torch.stack([rising, 1 - rising]), torch.ones(1, 1, device=device)
    for _ in range(rank):
        taper = torch.kron(taper, along)
    return taper


@constant
def beyond_edges(patching: Patching, device: torch.device) -> Tensor:
    """[1, *sites, points], with 1 where a point lies past a wall or an open edge."""
    beyond, rank = torch.zeros(1, 1, *patching.size, device=device), len(patching.size)
    for axis, wraps in enumerate(patching.wraps):
        if not wraps:
            margins = (0, 0) * (rank - 1 - axis) + patching.margins(axis)
            beyond = F.pad(beyond, margins, value=float(not patching.periodic[axis]))
    return to_patches(beyond, [patching.side] * rank).squeeze(-2)
