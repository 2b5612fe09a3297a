"""Reactions and instabilities that form patterns."""

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.corpus.problem import Problem, log_uniform, random_start, softened
from phaedra_data.simulate.spectral import Torus


def fisher_kpp(rng: Generator, size: int) -> Problem:
    """du/dt = D lap(u) + u (1 - u), with nothing passing the walls."""
    torus = Torus(size, walls=(0, 1))

    def growth(spectrum: np.ndarray) -> np.ndarray:
        u = torus.fields(spectrum).clip(0)
        return torus.spectrum(u * (1 - u))

    start = {"u": log_uniform(rng, 0.2, 1) * random_start(rng, torus) ** 4}
    return Problem(torus, start, -log_uniform(rng, 0.5, 4) * torus.k2, growth, 0.3, warm_up=4)


def fitzhugh_nagumo(rng: Generator, size: int) -> Problem:
    """du/dt = D lap(u) + u - u^3 - r,  dr/dt = E lap(r) + epsilon (u - a r - b)"""
    torus, spread = Torus(size), log_uniform(rng, 0.7, 3)
    epsilon, a, b = log_uniform(rng, 0.03, 0.3), rng.uniform(0.3, 1.2), rng.uniform(-0.2, 0.2)

    def reaction(state: np.ndarray) -> np.ndarray:
        u, r = torus.fields(state)
        return torus.spectrum(np.stack([u - u * u * u - r, epsilon * (u - a * r - b)]))

    start = {"u": random_start(rng, torus), "recovery": 0.4 * random_start(rng, torus)}
    linear = -spread * np.stack([torus.k2, log_uniform(rng, 0.1, 10) * torus.k2])
    return Problem(torus, start, linear, reaction, 0.4, warm_up=80)


def predator_prey(rng: Generator, size: int) -> Problem:
    """Rosenzweig and MacArthur's, from patches with sharp edges, which soon settle.

    du/dt = D lap(u) + u (1 - u) - f,  dw/dt = E lap(w) + k f - m w,  f = u w / (u + h)
    """
    torus, spread = Torus(size), log_uniform(rng, 0.7, 4)
    h, k, m = rng.uniform(0.25, 0.5), rng.uniform(1, 2.5), rng.uniform(0.3, 0.6)

    def reaction(state: np.ndarray) -> np.ndarray:
        u, w = torus.fields(state).clip(0)
        eaten = u * w / (u + h)
        return torus.spectrum(np.stack([u * (1 - u) - eaten, k * eaten - m * w]))

    patches = softened(torus, random_start(rng, torus) > 0.2).clip(0)
    start = {"prey": 1 - rng.uniform(0, 0.8) * patches, "predator": rng.uniform(0.5, 3) * patches}
    linear = -spread * np.stack([torus.k2, log_uniform(rng, 0.3, 2) * torus.k2])
    return Problem(torus, start, linear, reaction, 0.2)


def swift_hohenberg(rng: Generator, size: int) -> Problem:
    """du/dt = r u - (1 + lap / q^2)^2 u + g u^2 - u^3"""
    torus, q, g = Torus(size), 2 * np.pi / rng.uniform(7, 16), rng.uniform(0, 1)

    def saturation(spectrum: np.ndarray) -> np.ndarray:
        u = torus.fields(spectrum)
        return torus.spectrum(u * u * (g - u))

    linear = rng.uniform(0.1, 0.7) - (1 - torus.k2 / q**2) ** 2
    return Problem(torus, {"u": random_start(rng, torus)}, linear, saturation, 0.3, warm_up=15)


def cahn_hilliard(rng: Generator, size: int) -> Problem:
    """du/dt = lap(u^3 - u - gamma lap(u))"""
    torus, gamma = Torus(size), log_uniform(rng, 1, 3)

    def separation(spectrum: np.ndarray) -> np.ndarray:
        u = torus.fields(spectrum)
        return -torus.k2 * torus.spectrum(u * (u * u - 2))

    u = 0.4 * random_start(rng, torus) + 0.3 * rng.normal(size=torus.shape)
    start = {"u": u - u.mean() + rng.uniform(-0.3, 0.3)}
    # One u of the cubic goes to the linear part, which keeps long steps stable.
    return Problem(torus, start, -torus.k2 * (1 + gamma * torus.k2), separation, gamma, warm_up=60)


def ginzburg_landau(rng: Generator, size: int) -> Problem:
    """du/dt = u + (1 + i b) D lap(u) - (1 + i c) |u|^2 u"""
    torus, b, c = Torus(size, real=False), rng.uniform(-1.5, 1.5), rng.uniform(-1.5, 1.5)

    def saturation(spectrum: np.ndarray) -> np.ndarray:
        u = torus.fields(spectrum)
        return -(1 + 1j * c) * torus.spectrum(abs(u) ** 2 * u)

    start = {"u": random_start(rng, torus) + 1j * random_start(rng, torus)}
    linear = 1 - (1 + 1j * b) * log_uniform(rng, 1, 6) * torus.k2
    return Problem(torus, start, linear, saturation, 0.25, warm_up=60)
