"""The Fourier filter, through which every site sees the whole frame."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.padding import constant
from phaedra_ar.grid.spectra import filtered

# By rank: the most entries that a filter's table has along an axis.
TABLE_SIDES = {1: 64, 2: 32, 3: 8}
# Lets the filter learn faster than the layers that share its learning rate.
FILTER_GAIN = 5


def transform_size(sites: Sequence[int], wraps: Sequence[bool], tight: bool = True) -> list[int]:
    """Zeros beyond an open edge keep it from meeting the opposite one."""
    padded = (8 * math.ceil(1.4 * n / 8) if tight else 2 * n for n in sites)
    return [n if flag else more for n, flag, more in zip(sites, wraps, padded, strict=True)]


class FourierFilter(nn.Module):
    """A learned function of the wavenumber, linear between the entries of a table.

    Wavenumbers count cycles per site, so the same filter serves a domain of any size.
    """

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        rank, self.tight = len(config.grid), not config.is_first_gpt
        *others, last = self.sides = config.filter_sides or [TABLE_SIDES[rank]] * rank
        self.table = nn.Parameter(torch.empty(*others, last // 2 + 1, config.filtered_channels, 2))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.table)

    def forward(self, x: Tensor, periodic: Sequence[bool]) -> Tensor:
        """Filters the first channels of `x` [B, *sites, D], and returns as many."""
        size = tuple(transform_size(x.shape[1:-1], periodic, self.tight))
        with torch.autocast(x.device.type, enabled=False):
            first = x[..., : self.table.shape[-2]].float()
            return filtered(first, self._response(size), size).to(x.dtype)

    @derived
    def _response(self, size: tuple[int, ...]) -> Tensor:
        table = self.table.float()
        for dim, (points, side) in enumerate(zip(size, self.sides, strict=True)):
            if points != side:
                weights = _interpolation(points, side, dim == len(size) - 1, table.device)
                flat = table.reshape(math.prod(size[:dim]), table.shape[dim], -1)
                table = (weights @ flat).view(*size[:dim], -1, *table.shape[dim + 1 :])
        return FILTER_GAIN * table


@constant
def _interpolation(points: int, side: int, halved: bool, device: torch.device) -> Tensor:
    """The weights [modes, entries] of a table's entries along one axis."""
    modes = (torch.fft.rfftfreq if halved else torch.fft.fftfreq)(points, 1 / side, device=device)
    entries = torch.arange(side // 2 + 1 if halved else side, device=device)
    return F.relu(1 - ((modes[:, None] - entries + side / 2) % side - side / 2).abs())
