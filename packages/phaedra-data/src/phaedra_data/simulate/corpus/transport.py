"""Things that are carried and spread."""

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.corpus.problem import (
    Problem,
    blobs,
    direction,
    grid_damping,
    log_uniform,
    random_flow,
    random_start,
)
from phaedra_data.simulate.spectral import Torus, convection


def advection(rng: Generator, size: int) -> Problem:
    """du/dt + c . grad(u) = 0"""
    torus = Torus(size)
    speed = (direction(rng, torus) * torus.k).sum(0)
    return Problem(torus, {"u": random_start(rng, torus)}, -1j * speed)


def frozen_flow(rng: Generator, size: int) -> Problem:
    """du/dt + flow(x, y) . grad(u) = nu lap(u)"""
    torus = Torus(size)
    flow = random_flow(rng, torus)
    return Problem(
        torus,
        {"u": random_start(rng, torus)},
        -log_uniform(rng, 0.01, 0.3) * torus.k2 + grid_damping(torus),
        lambda u: -torus.spectrum((flow[:, None] * torus.gradient(u)).sum(0)),
        warm_up=20,
        static={"flow_x": flow[0], "flow_y": flow[1]},
    )


def anisotropic_diffusion(rng: Generator, size: int) -> Problem:
    """du/dt = div(A grad(u))"""
    torus = Torus(size)
    along = (direction(rng, torus) * torus.k).sum(0)
    linear = -(along**2) - log_uniform(rng, 0.02, 1) * torus.k2
    return Problem(torus, {"u": random_start(rng, torus)}, linear, step=0.05)


def heated_plate(rng: Generator, size: int) -> Problem:
    """du/dt = lap(u) + source(x, y), with u = 0 on the walls."""
    torus = Torus(size, walls=(0, 1))
    source = log_uniform(rng, 0.02, 0.3) * torus.mirrored(blobs(rng, torus), -1)
    heating, start = torus.spectrum(source), {"u": random_start(rng, torus, -1)}
    return Problem(torus, start, -torus.k2, lambda u: heating, 0.5, static={"source": source})


def burgers(rng: Generator, size: int) -> Problem:
    """du/dt + (u . grad) u = nu lap(u)"""
    torus = Torus(size)
    start = {name: random_start(rng, torus) for name in "uv"}
    linear = -log_uniform(rng, 0.3, 1.5) * torus.k2
    return Problem(torus, start, linear, convection(torus), warm_up=10)


def random_terms(rng: Generator, size: int, rank: int = 2) -> Problem:
    """A sum of advection, diffusion, dispersion, hyperdiffusion, convection, reaction and forcing.

    Each term is there or not. No derivative feeds a mode, as Kuramoto-Sivashinsky's does.
    """
    torus = Torus(size, rank)

    def weight(low: float, high: float) -> float:
        return log_uniform(rng, low, high) * (rng.random() < 0.5)

    def along() -> np.ndarray:
        return (direction(rng, torus) * torus.k).sum(0)

    steepening, reaction, lopsided = weight(0.2, 1), weight(0.02, 0.3), rng.uniform(-0.5, 0.5)
    linear = (
        grid_damping(torus) - 1j * weight(0.1, 1) * along() + 1j * weight(0.1, 2) * along() ** 3
    )
    linear -= (0.01 + 0.3 * steepening + reaction + weight(0.02, 0.5)) * torus.k2
    linear -= weight(0.02, 0.5) * along() ** 2 + weight(0.05, 2) * torus.k2**2
    forcing, slope = weight(0.003, 0.03) * random_start(rng, torus), -0.5j * steepening * along()

    def nonlinear(spectrum: np.ndarray) -> np.ndarray:
        u = torus.fields(spectrum)
        sources = forcing + reaction * (1 - u * u) * (u + lopsided)
        return slope * torus.spectrum(u * u) + torus.spectrum(sources)

    start = {"u": random_start(rng, torus)}
    return Problem(torus, start, linear, nonlinear, 0.6, 10, {"forcing": forcing})
