"""The acoustic wave equation on the unit square with u = 0 on its edge (the paper's SM.2.3.2).

    d2u/dt2 = c(x, y)^2 lap(u)

Velocity Verlet in time, and a fourth-order Laplacian.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.starts import cell_centres

COURANT = 0.3
# The paper's speeds of 2,000 to 5,000, in units where a front crosses the square 1.3 to 3.3 times.
SPEEDS = 2000 / 1500, 5000 / 1500


def layered_speed(rng: Generator, size: int) -> np.ndarray:
    """Three to six layers of constant speed, with wavy frontiers."""
    x, layers, k = cell_centres(size), rng.integers(3, 7), np.arange(1, 11)
    wiggles = np.sin(2 * np.pi * x[:, None] * k) @ (rng.uniform(-1, 1, (layers - 1, 10)) / k).T
    frontiers = (np.arange(1, layers) + 0.25 * wiggles) / layers
    return rng.uniform(*SPEEDS, layers)[(x[None, :, None] > frontiers[:, None]).sum(-1)]


def gaussian_pulses(rng: Generator, size: int) -> np.ndarray:
    count = rng.integers(2, 7)
    centres, radius = rng.uniform(1 / 6, 5 / 6, (2, 1, count)), rng.uniform(0.03, 0.06, count)
    along_x, along_y = np.exp(-((cell_centres(size)[:, None] - centres) ** 2) / (2 * radius**2))
    return along_x @ along_y.T


def solve_wave(u: np.ndarray, speed: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    """Yields u [N, N] at each time, from `u` at rest at time 0."""
    size = len(u)
    stiffness, rate = (speed * size) ** 2 / 12, np.zeros_like(u)
    force = stiffness * _laplacian(u)
    for span in np.diff(times, prepend=0):
        steps = max(1, int(np.ceil(span * speed.max() * size / COURANT)))
        step = span / steps
        for _ in range(steps):
            rate += step / 2 * force
            u = u + step * rate
            force = stiffness * _laplacian(u)
            rate += step / 2 * force
        yield u


def _laplacian(u: np.ndarray) -> np.ndarray:
    """In units of 1 / (12 spacing^2). Odd mirror images hold the edge at zero."""
    wide = np.pad(u, 2, "symmetric")
    wide[[0, 1, -2, -1]] *= -1
    wide[:, [0, 1, -2, -1]] *= -1
    near = wide[1:-3, 2:-2] + wide[3:-1, 2:-2] + wide[2:-2, 1:-3] + wide[2:-2, 3:-1]
    far = wide[:-4, 2:-2] + wide[4:, 2:-2] + wide[2:-2, :-4] + wide[2:-2, 4:]
    return 16 * near - far - 60 * u
