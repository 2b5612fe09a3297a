"""The viscous Burgers equation on the periodic unit line or cube.

du/dt + (u . grad) u = nu lap(u)
"""

import math

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.spectral import Torus, convection, solve_spectral

COURANT = 0.8
# A front of unit height is this many cells wide at least, and the viscosity rises to keep it so.
_THINNEST_FRONT = 0.4


def solve_burgers(velocity: np.ndarray, times: np.ndarray, viscosity: float) -> np.ndarray:
    """[rank, T, *grid] at even `times` that start at 0, from `velocity` [rank, *grid]."""
    size, span = velocity.shape[-1], float(times[1]) if len(times) > 1 else 1.0
    torus = Torus(size, len(velocity), 1 / size)
    steps = math.ceil(span * abs(velocity).sum(0).max() * size / COURANT)
    counts, linear = steps * np.arange(len(times)), -viscosity * torus.k2
    return solve_spectral(torus, linear, convection(torus), velocity, counts, span / steps)


def random_burgers(
    rank: int, rng: Generator, size: int, times: np.ndarray
) -> dict[str, np.ndarray]:
    """From waves of up to three periods, with a largest speed of 1."""
    torus = Torus(size, rank)
    long_waves = (torus.k2 > 0) & (torus.k2 < (2 * np.pi * 3.1 / size) ** 2)
    start = torus.fields(torus.spectrum(rng.normal(size=(rank, *torus.shape))) * long_waves)
    viscosity = max(0.004, _THINNEST_FRONT / size)
    return dict(zip("uvw", solve_burgers(start / abs(start).max(), times, viscosity), strict=False))
