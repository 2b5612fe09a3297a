"""The order from coarse to fine in which the GPT draws a frame's sites.

The first pass takes every 16th site along each axis. Each later one halves the spacing: first the
sites in the middle of the known ones, and then those on the lines between them.
"""

from functools import lru_cache
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import torch
from torch import Tensor

HALVINGS = 4
# By rank: how far a site looks for those that were drawn before it, in its pass's spacing.
_REACH = {1: 3, 2: 3, 3: 1}


def most_passes(rank: int) -> int:
    return 1 + HALVINGS * rank


def neighbour_count(rank: int) -> int:
    return int((2 * _REACH[rank] + 1) ** rank)


class SiteOrder(NamedTuple):
    """Sites are numbered either by rows, or by their position in the sequence.

    Attributes:
        rows: For each position, the site's number by rows. `positions` is its inverse.
        pass_numbers: The pass of each position, and `passes` the positions of each pass.
    """

    rows: Tensor
    positions: Tensor
    pass_numbers: Tensor
    passes: list[slice]


@lru_cache(16)
@torch.inference_mode(False)
def site_order(grid: tuple[int, ...], coarse_to_fine: bool, device: torch.device) -> SiteOrder:
    """Without `coarse_to_fine`, the sites come by rows and in one pass."""
    places = _places(grid)
    numbers = torch.zeros_like(places[:, 0])
    for halving in range(HALVINGS * coarse_to_fine):
        spacing = 2 ** (HALVINGS - 1 - halving)
        odd = (places // spacing % 2).sum(1)
        is_new = (places % spacing == 0).all(1) & (odd > 0)
        numbers = torch.where(is_new, 1 + (halving + 1) * len(grid) - odd, numbers)
    numbers, rows = numbers.sort(stable=True)
    ends = accumulate(numbers.unique(return_counts=True)[1].tolist(), initial=0)
    passes = [slice(*pair) for pair in pairwise(ends)]
    return SiteOrder(rows.to(device), rows.argsort().to(device), numbers.to(device), passes)


@lru_cache(16)
@torch.inference_mode(False)
def drawn_neighbours(
    grid: tuple[int, ...], periodic: tuple[bool, ...], coarse_to_fine: bool, device: torch.device
) -> Tensor:
    """The positions [N, neighbours] of the earlier passes' sites around each, or N for none."""
    rank, order = len(grid), site_order(grid, coarse_to_fine, torch.device("cpu"))
    offsets = torch.tensor([*product(range(-_REACH[rank], _REACH[rank] + 1), repeat=rank)])
    spacing = 2 ** (HALVINGS - 1 - (order.pass_numbers - 1) // rank)
    near = _places(grid)[order.rows, None] + spacing[:, None, None] * offsets
    sides = torch.tensor(grid)
    is_inside = (torch.tensor(periodic) | ((near >= 0) & (near < sides))).all(-1)
    positions = order.positions.view(grid)[(near % sides).unbind(-1)]
    is_drawn = is_inside & (order.pass_numbers[positions] < order.pass_numbers[:, None])
    return torch.where(is_drawn, positions, len(positions)).to(device)


def _places(grid: tuple[int, ...]) -> Tensor:
    """[N, rank], by rows."""
    return torch.cartesian_prod(*map(torch.arange, grid)).view(-1, len(grid))
