"""The Kuramoto-Sivashinsky equation on a periodic square, without the drift of its mean.

du/dt = -lap(u) - lap(lap(u)) - |grad(u)|^2 / 2
"""

import math

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.spectral import Torus, solve_spectral

SIDE, LONGEST_STEP, TIME_TO_CHAOS = 30.0, 0.1, 40.0


def solve_kuramoto_sivashinsky(u: np.ndarray, times: np.ndarray, side: float) -> np.ndarray:
    """[T, N, N] at even `times`, from `u` at time 0."""
    torus = Torus(len(u), spacing=side / len(u))
    span = float(times[1] - times[0]) if len(times) > 1 else LONGEST_STEP
    step = span / math.ceil(span / LONGEST_STEP - 1e-9)

    def steepening(spectrum: np.ndarray) -> np.ndarray:
        return -torus.spectrum((torus.gradient(spectrum) ** 2).sum(0)) * (torus.k2 > 0) / 2

    counts = np.round(times / step).astype(int)
    return solve_spectral(torus, torus.k2 - torus.k2**2, steepening, u[None], counts, step)[0]


def chaotic_run(rng: Generator, size: int, times: np.ndarray) -> dict[str, np.ndarray]:
    """A coarse grid gets a smaller square, since it must resolve the modes that decay."""
    noise = rng.normal(size=(size, size))
    start, side = noise - noise.mean(), min(SIDE, 0.95 * size)
    return {"u": solve_kuramoto_sivashinsky(start, TIME_TO_CHAOS + times, side)}
