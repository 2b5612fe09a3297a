"""Fields cut into the patches that the frame transformer takes for sites, and joined again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grids import extended

# Points a side, by rank. They need not be the tokenizer's.
PATCH_SIDES = {1: 2, 2: 4, 3: 2}
# In patches, around a periodic axis that patches do not tile.
_SEAM_MARGIN = 2


def to_patches(fields: Tensor, patch: Sequence[int]) -> Tensor:
    """[B, C, *grid] to [B, *sites, C, points]."""
    rank = len(patch)
    sides = zip(fields.shape[2:], patch, strict=True)
    cut = fields.reshape(*fields.shape[:2], *(n for size, p in sides for n in (size // p, p)))
    order = (0, *range(2, 2 + 2 * rank, 2), 1, *range(3, 2 + 2 * rank, 2))
    return cut.permute(order).flatten(-rank)


def from_patches(patches: Tensor, patch: Sequence[int]) -> Tensor:
    rank, sites = len(patch), patches.shape[1:-2]
    order = (0, rank + 1, *(dim for axis in range(rank) for dim in (1 + axis, rank + 2 + axis)))
    grid = (n * p for n, p in zip(sites, patch, strict=True))
    return patches.unflatten(-1, patch).permute(order).reshape(len(patches), -1, *grid)


def averaged_offsets(rank: int) -> list[tuple[int, ...]]:
    """A few that take every place in a patch along each axis."""
    side = PATCH_SIDES[rank]
    mixed = [*range(0, side, 2), *range(1, side, 2)]
    return [(first, mixed[first], first)[:rank] for first in range(side)]


@dataclass(frozen=True)
class Patching:
    """Patches that start `offsets` points before the field's corner.

    Errors that are tied to the patches' edges add up over a rollout. Training draws the offsets
    at random, and a forecast averages over several.
    """

    size: Sequence[int]
    periodic: Sequence[bool]
    offsets: Sequence[int]

    @property
    def side(self) -> int:
        return PATCH_SIDES[len(self.size)]

    @property
    def wraps(self) -> list[bool]:
        """Whether the sites wrap around each axis."""
        return [w and n % self.side == 0 for n, w in zip(self.size, self.periodic, strict=True)]

    def _margins(self, axis: int) -> tuple[int, int]:
        seam, size = _SEAM_MARGIN * self.side * self.periodic[axis], self.size[axis]
        whole = self.side * math.ceil((size + self.side - 1) / self.side) + 2 * seam
        return (before := seam + self.offsets[axis]), whole - size - before

    def cut(self, fields: Tensor) -> Tensor:
        for axis, wraps in enumerate(self.wraps):
            if not wraps:
                fields = extended(fields, 2 + axis, *self._margins(axis), self.periodic[axis])
            elif self.offsets[axis]:
                fields = fields.roll(self.offsets[axis], 2 + axis)
        return to_patches(fields, [self.side] * len(self.size))

    def join(self, patches: Tensor) -> Tensor:
        fields = from_patches(patches, [self.side] * len(self.size))
        for axis, wraps in enumerate(self.wraps):
            if not wraps:
                fields = fields.narrow(2 + axis, self._margins(axis)[0], self.size[axis])
            elif self.offsets[axis]:
                fields = fields.roll(-self.offsets[axis], 2 + axis)
        return fields

    def beyond_edges(self, like: Tensor) -> Tensor:
        """[1, *sites, points]: 1 where a point lies past a wall or an open edge."""
        beyond = like.new_zeros(1, 1, *self.size)
        for axis, wraps in enumerate(self.wraps):
            if not wraps:
                margins = (0, 0) * (len(self.size) - 1 - axis) + self._margins(axis)
                beyond = F.pad(beyond, margins, value=float(not self.periodic[axis]))
        return torch.squeeze(to_patches(beyond, [self.side] * len(self.size)), -2)
