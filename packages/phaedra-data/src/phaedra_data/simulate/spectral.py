"""One stepper for every equation du/dt = L u + N(u) whose L is diagonal in Fourier space.

Cox and Matthews' fourth-order exponential Runge-Kutta, which is exact where N is zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft

Rate = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Torus:
    """A periodic grid. An axis among `walls` is twice as long, and holds its own mirror image."""

    size: int
    rank: int = 2
    spacing: float = 1.0
    walls: tuple[int, ...] = ()
    real: bool = True

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.size * (1 + (axis in self.walls)) for axis in range(self.rank))

    @cached_property
    def k(self) -> np.ndarray:
        """Wavenumbers [rank, *modes]."""
        along = [fft.fftfreq(n, self.spacing) for n in self.shape]
        along[-1] = fft.rfftfreq(self.shape[-1], self.spacing) if self.real else along[-1]
        return (2 * np.pi * np.stack(np.meshgrid(*along, indexing="ij"))).astype(np.float32)

    @cached_property
    def k2(self) -> np.ndarray:
        return (self.k**2).sum(0)

    @cached_property
    def kept(self) -> np.ndarray:
        """The two-thirds rule."""
        return abs(self.k).max(0) * self.spacing < 2 * np.pi / 3

    def spectrum(self, fields: np.ndarray) -> np.ndarray:
        transform = fft.rfftn if self.real else fft.fftn
        single = np.asarray(fields, np.float32 if self.real else np.complex64)
        return transform(single, axes=range(-self.rank, 0)) * self.kept

    def fields(self, spectrum: np.ndarray) -> np.ndarray:
        return (fft.irfftn if self.real else fft.ifftn)(spectrum, self.shape)

    def gradient(self, spectrum: np.ndarray) -> np.ndarray:
        """From [C, *modes] to fields [rank, C, *grid]."""
        return self.fields(1j * self.k[:, None] * spectrum)

    def solenoidal(self, spectrum: np.ndarray) -> np.ndarray:
        """The part of a vector [rank, *modes] that has no divergence."""
        return spectrum - self.k * ((self.k * spectrum).sum(0) / np.maximum(self.k2, 1e-12))

    def inside(self, fields: np.ndarray) -> np.ndarray:
        return fields[(slice(None),) * (fields.ndim - self.rank) + (slice(self.size),) * self.rank]

    def mirrored(self, field: np.ndarray, sign: int = 1) -> np.ndarray:
        """Its slope vanishes on the walls or, with `sign` -1, its value."""
        field = self.inside(field)
        for axis in self.walls:
            field = np.concatenate([field, sign * np.flip(field, axis)], axis)
        return field


def stepper(linear: Any, nonlinear: Rate | None, step: float) -> Rate:
    """Gives the spectrum one `step` later."""
    z = step * np.asarray(linear, complex)
    whole, half = (np.exp(z * share).astype(np.complex64) for share in (1, 0.5))
    if nonlinear is None:
        return lambda u: whole * u
    first, second, third = _phi(z)
    weights = (_phi(z / 2)[0] / 2, first - 3 * second + 4 * third, 2 * second - 4 * third)
    midway, early, middle, late = (
        (step * weight).astype(np.complex64) for weight in (*weights, 4 * third - second)
    )

    def advance(u: np.ndarray) -> np.ndarray:
        n1, drifted = nonlinear(u), half * u
        n2 = nonlinear(a := drifted + midway * n1)
        n3 = nonlinear(drifted + midway * n2)
        n4 = nonlinear(half * a + midway * (2 * n3 - n1))
        return whole * u + early * n1 + middle * (n2 + n3) + late * n4

    return advance


def _phi(z: np.ndarray) -> list[np.ndarray]:
    """The sums of z^n / (n + j)! for j = 1, 2, 3. Near zero their closed forms cancel."""
    small = abs(z) < 1e-2
    safe = np.where(small, 1, z)
    series = 1 / 6 + z / 24 + z * z / 120
    closed = ((np.exp(safe) - 1) / safe - 1) / safe
    third = np.where(small, series, (closed - 1 / 2) / safe)
    second = np.where(small, 1 / 2 + z * series, closed)
    return [1 + z * second, second, third]


def solve_spectral(
    torus: Torus, linear: Any, nonlinear: Rate | None, start: np.ndarray, steps: Any, step: float
) -> np.ndarray:
    """The fields [C, T, *grid] after each of the rising numbers of `steps`, from [C, *grid]."""
    advance, state, frames = stepper(linear, nonlinear, step), torus.spectrum(start), []
    for count in np.diff(steps, prepend=0):
        for _ in range(count):
            state = advance(state)
        frames.append(torus.inside(torus.fields(state)))
    return np.stack(frames, axis=1)


def convection(torus: Torus) -> Rate:
    """-(u . grad) u, the term of Burgers' equation."""
    return lambda u: -torus.spectrum((torus.fields(u)[:, None] * torus.gradient(u)).sum(0))
