"""Parts of frames that are too large to train on whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from phaedra_ar.grid.patches import sites_of
from phaedra_data.core.grid import Grid

# A CPU trains on frames of up to this many sites whole, which is 256x256 points. A GPU takes crops
# with sides that are the second number times as long, and frames to match.
_MOST_SITES, _ON_A_GPU = 4096, 3
# By rank, in points: a crop's side, and the margin at its cut edges that is not scored.
_SIDES, _MARGINS = {1: 4096, 2: 192, 3: 32}, {1: 64, 2: 16, 3: 4}
# Crops start at multiples of this, so that the patches of any tokenizer stay whole.
_ALIGNMENT = 16


@dataclass(frozen=True)
class Crops:
    grid: Grid
    size: tuple[int, ...]

    @classmethod
    def of(cls, grid: Grid, device: torch.device) -> "Crops | None":
        factor = _ON_A_GPU if device.type == "cuda" else 1
        if sites_of(grid.size) <= _MOST_SITES * factor**grid.rank:
            return None
        return cls(grid, tuple(min(n, factor * _SIDES[grid.rank]) for n in grid.size))

    def window(self, rng: np.random.Generator) -> tuple[slice, ...]:
        """Lies anywhere, and often enough against an edge of the grid to learn that too."""
        slices = []
        for points, side in zip(self.grid.size, self.size, strict=True):
            start = int(rng.integers(-side // 2, points - side // 2)) // _ALIGNMENT * _ALIGNMENT
            last = (points - side) // _ALIGNMENT * _ALIGNMENT
            slices.append(
                slice(last, points) if start >= last else slice(max(start, 0), max(start, 0) + side)
            )
        return tuple(slices)

    def without_margins(self, targets: Tensor, window: Sequence[slice], givens: int) -> Tensor:
        """Leaves the points unscored that cannot see what lies beyond a cut edge."""
        targets, margin = targets.clone(), _MARGINS[self.grid.rank]
        for dim, (axis, part) in enumerate(zip(self.grid.axes, window, strict=True), 3):
            is_cut = part.stop - part.start < axis.size
            across = targets[:, :, givens:].movedim(dim, 0)
            if part.start > 0 or (is_cut and axis.periodic):
                across[:margin] = torch.nan
            if part.stop < axis.size or (is_cut and axis.periodic):
                across[-margin:] = torch.nan
        return targets
