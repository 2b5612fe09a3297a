"""Random initial conditions of the flows, on arrays indexed (x, y).

Compressible starts are (rho, u, v, p) and incompressible ones (u, v). The random draws do not
depend on `size`, so one seed gives the same flow at every resolution.
"""

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.navier_stokes import velocity_of

TURN = 2 * np.pi


def cell_centres(size: int) -> np.ndarray:
    return (np.arange(size) + 0.5) / size


def _mesh(size: int) -> tuple[np.ndarray, np.ndarray]:
    return cell_centres(size)[:, None], cell_centres(size)[None, :]


def _constant_blocks(rng: Generator, x: np.ndarray, y: np.ndarray, blocks: int) -> np.ndarray:
    states = rng.uniform([0.1, -1, -1, 0.1], 1, (blocks, blocks, 4))
    rows, columns = (np.floor(position * blocks).astype(int) % blocks for position in (x, y))
    return np.moveaxis(states[rows, columns], -1, 0)


def _ripple(rng: Generator, position: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A sum of cosines of random phase; `weights[k]` belongs to wavenumber k + 1."""
    waves = np.arange(1, len(weights) + 1) * position[..., None]
    return np.cos(TURN * (waves + rng.random(len(weights)))) @ weights


def riemann(rng: Generator, size: int) -> np.ndarray:
    return _constant_blocks(rng, *_mesh(size), blocks=2)


def curved_riemann(rng: Generator, size: int) -> np.ndarray:
    x, y = _mesh(size)

    def shift() -> np.ndarray:
        waves = (i * x + j * y for i in range(1, 5) for j in range(1, 5))
        terms = [rng.uniform(-0.05, 0.05) * np.sin(TURN * (w + rng.random())) for w in waves]
        return np.sum(terms, axis=0)

    return _constant_blocks(rng, x + shift(), y + shift(), blocks=4)


def rippled_riemann(rng: Generator, size: int) -> np.ndarray:
    x, y = _mesh(size)
    short_waves = np.arange(1, 17) > 6
    across, along = (_ripple(rng, p, 0.01 * rng.dirichlet(short_waves + 1e-9)) for p in (y, x))
    return _constant_blocks(rng, x + across, y + along, blocks=2)


def kelvin_helmholtz(rng: Generator, size: int) -> np.ndarray:
    x, y = _mesh(size)

    def interface(height: float) -> np.ndarray:
        weights = rng.random(10)
        return height + 0.05 * _ripple(rng, x, weights / weights.sum())

    inside = (y > interface(0.25)) & (y < interface(0.75))
    return np.stack([1.0 + inside, 0.5 - inside, 0.0 * inside, 2.5 + 0.0 * inside])


def gaussian_vortices(rng: Generator, size: int) -> np.ndarray:
    strength, radius = rng.uniform(-1, 1, 100), rng.uniform(0.01, 0.1, 100)
    distance = (cell_centres(size)[:, None] - rng.random((2, 1, 100)) + 0.5) % 1 - 0.5
    along_x, along_y = np.exp(-(distance**2) / (2 * radius**2))
    velocity = velocity_of((along_x * strength / radius) @ along_y.T)
    return 0.6 * velocity / np.sqrt((velocity**2).mean())


def compressible_vortices(rng: Generator, size: int) -> np.ndarray:
    u, v = gaussian_vortices(rng, size)
    return np.stack([np.ones_like(u), u, v, np.full_like(u, 2.5)])


def sines(rng: Generator, size: int) -> np.ndarray:
    x, y = _mesh(size)
    velocity = np.zeros((2, size, size))
    for i in range(1, 11):
        for j in range(1, 11):
            weight = rng.uniform(-1, 1) / np.sqrt(TURN * (i + j))
            a, b = TURN * (i * x + rng.random()), TURN * (j * y + rng.random())
            velocity += weight * np.stack([np.sin(a) * np.sin(b), np.cos(a) * np.cos(b)])
    return velocity


def vortex_sheet(rng: Generator, size: int) -> np.ndarray:
    x, y = _mesh(size)
    height = 0.5 + 0.2 * np.sin(TURN * x) + _ripple(rng, x, rng.uniform(0, 0.003125, 10))
    stretch = np.hypot(1, 0.2 * TURN * np.cos(TURN * x))
    distance = (y - height) / stretch / (5 / 128)
    sheet = np.cos(np.pi / 2 * distance) ** 2 * (abs(distance) < 1)
    return velocity_of(sheet / sheet.mean())
