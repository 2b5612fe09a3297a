"""The noise that makes a draft a member of an ensemble."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_ar.grid.padding import constant
from phaedra_ar.grid.spectra import frequencies, mirrored, with_gains

# Bands of half an octave, from the grid's own scale down to waves of 32,768 points.
BANDS = 31


@dataclass(frozen=True)
class NoiseSpectrum:
    """Shapes standard normal noise in space and time. Tuning on the CRPS sets both tensors.

    Attributes:
        log_gains: [predicted, BANDS], for bands of wavenumbers from the highest to the lowest.
        memory: The noise's correlation from one step to the next.
    """

    log_gains: Tensor
    memory: Tensor

    @classmethod
    def of_errors(cls, errors: Tensor, periodic: Sequence[bool]) -> "NoiseSpectrum":
        """Gives noise like these errors [B, predicted, *grid], from which tuning starts."""
        whole, axes = mirrored(errors.nan_to_num(), periodic), tuple(range(2, errors.ndim))
        known = (~errors.isnan()).float().mean((0, *axes)).clamp(min=1e-6)
        power = torch.fft.rfftn(whole, dim=axes, norm="ortho").abs().square().mean(0)
        for wraps, rates in zip(
            periodic,
            frequencies(tuple(errors.shape[2:]), tuple(periodic), errors.device),
            strict=True,
        ):
            # Mirroring doubles the modes that are constant along the axis, in noise as in errors.
            power = power if wraps else power / (1 + (rates == 0))
        return cls.of_power(power.flatten(1) / known[:, None], errors.shape[2:], periodic, 0.5)

    @classmethod
    def of_power(
        cls, power: Tensor, size: Sequence[int], periodic: Sequence[bool], memory: float
    ) -> "NoiseSpectrum":
        """From the `power` [predicted, modes] of each mode, relative to that of white noise."""
        band = bands_of(tuple(size), tuple(periodic), power.device).flatten()
        modes = band.bincount(minlength=BANDS)
        means = power.new_zeros(len(power), BANDS).index_add(1, band, power) / modes
        # A band that this grid lacks, and another domain has, is like the one before it.
        present = torch.arange(BANDS, device=band.device) * (modes > 0)
        nearest = present.cummax(0).values.clamp(min=band.min())
        return cls(means[:, nearest].clamp(min=1e-12).log() / 2, power.new_tensor(memory))

    def to(self, device: torch.device) -> "NoiseSpectrum":
        return NoiseSpectrum(self.log_gains.to(device), self.memory.to(device))

    def in_space(self, white: Tensor, periodic: tuple[bool, ...]) -> Tensor:
        """Gives `white` [B, predicted, *grid] the spectrum."""
        band = bands_of(tuple(white.shape[2:]), periodic, white.device)
        return with_gains(white, self.log_gains.exp()[:, band], periodic)

    def in_time(self, draws: Iterable[Tensor]) -> Iterator[Tensor]:
        """Turns independent standard normal draws into ones with the memory."""
        state, fresh = None, (1 - self.memory**2).sqrt()
        for draw in draws:
            state = draw if state is None else self.memory * state + fresh * draw
            yield state


@constant
def bands_of(size: tuple[int, ...], periodic: tuple[bool, ...], device: torch.device) -> Tensor:
    """Each mode's band. The mean counts as an octave below the longest wave."""
    rates = frequencies(size, periodic, device).norm(dim=0)
    longest = max(n if wraps else 2 * n for n, wraps in zip(size, periodic, strict=True))
    return (-2 * rates.clamp(min=0.5 / longest).log2() + 1e-3).long().clamp(max=BANDS - 1)
