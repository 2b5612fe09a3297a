"""Waves: dispersive, acoustic and nonlinear."""

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.corpus.problem import (
    Problem,
    direction,
    grid_damping,
    log_uniform,
    random_start,
)
from phaedra_data.simulate.spectral import Torus


def dispersion(rng: Generator, size: int) -> Problem:
    """du/dt + a d3u/dx3 + b d3u/dy3 = 0"""
    torus = Torus(size)
    linear = 1j * (direction(rng, torus) * torus.k**3).sum(0)
    return Problem(torus, {"u": random_start(rng, torus)}, linear, step=0.5)


def zakharov_kuznetsov(rng: Generator, size: int) -> Problem:
    """du/dt + u du/ds + delta d(lap(u))/ds = 0 along some s: Korteweg-de Vries in a plane."""
    torus = Torus(size)
    along = 1j * (direction(rng, torus) * torus.k).sum(0)
    return Problem(
        torus,
        {"u": random_start(rng, torus)},
        log_uniform(rng, 0.3, 2) * along * torus.k2 + grid_damping(torus),
        lambda u: -along / 2 * torus.spectrum(torus.fields(u) ** 2),
        step=0.5,
        warm_up=30,
    )


def acoustics(rng: Generator, size: int) -> Problem:
    """dp/dt = -c(x, y)^2 div(u),  du/dt = -grad(p)"""
    torus = Torus(size)
    speed = 1 + rng.uniform(0.05, 0.5) * random_start(rng, torus)
    speed /= speed.max()

    def rate(state: np.ndarray) -> np.ndarray:
        divergence = torus.fields((1j * torus.k * state[1:]).sum(0))
        return -np.stack([torus.spectrum(speed**2 * divergence), *(1j * torus.k * state[0])])

    start = {"p": random_start(rng, torus)} | dict.fromkeys("uv", np.zeros(torus.shape))
    return Problem(torus, start, 0, rate, warm_up=30, static={"c": speed})


def sine_gordon(rng: Generator, size: int) -> Problem:
    """d2u/dt2 = lap(u) - m^2 sin(u), between reflecting walls in y. Small u is Klein-Gordon's."""
    torus, mass = Torus(size, walls=(1,)), log_uniform(rng, 0.03, 0.5)

    def rate(state: np.ndarray) -> np.ndarray:
        restoring = mass**2 * torus.spectrum(np.sin(torus.fields(state[0])))
        return np.stack([state[1], -torus.k2 * state[0] - restoring])

    u = log_uniform(rng, 0.5, 4) * random_start(rng, torus)
    return Problem(torus, {"u": u, "rate": np.zeros_like(u)}, 0, rate, 0.7, warm_up=30)


def schroedinger(rng: Generator, size: int) -> Problem:
    """i du/dt = -lap(u) / 2 + potential(x, y) u + g |u|^2 u"""
    torus, repulsion = Torus(size, real=False), rng.uniform(0, 0.4)
    potential = log_uniform(rng, 0.03, 0.4) * random_start(rng, torus)

    def rate(spectrum: np.ndarray) -> np.ndarray:
        u = torus.fields(spectrum)
        return -1j * torus.spectrum((potential + repulsion * abs(u) ** 2) * u)

    start = {"u": random_start(rng, torus) + 1j * random_start(rng, torus)}
    return Problem(torus, start, -0.5j * torus.k2, rate, 0.5, 20, {"potential": potential})
