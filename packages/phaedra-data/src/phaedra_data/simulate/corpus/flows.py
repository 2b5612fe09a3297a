"""Incompressible flows: du/dt + (u . grad) u = -grad(p) + nu lap(u) + a force, div(u) = 0."""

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
    softened,
)
from phaedra_data.simulate.spectral import Torus


def _inertia(torus: Torus, spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The velocity, and -(u . grad) u but for a gradient, which the pressure takes."""
    curl = 1j * (torus.k[0] * spectrum[1] - torus.k[1] * spectrum[0])
    u, v, vorticity = torus.fields(np.stack([*spectrum[:2], curl]))
    return np.stack([u, v]), np.stack([vorticity * v, -vorticity * u])


def _viscosity(rng: Generator, torus: Torus) -> np.ndarray:
    return -log_uniform(rng, 0.01, 0.2) * torus.k2 + grid_damping(torus)


def forced_flow(rng: Generator, size: int) -> Problem:
    """A steady force against a drag, on a beta plane."""
    torus, drag, beta = Torus(size), log_uniform(rng, 0.002, 0.02), rng.uniform(-0.02, 0.02)
    force, (u, v) = 1.5 * drag * random_flow(rng, torus), random_flow(rng, torus)
    rossby = 1j * beta * torus.k[0] / np.maximum(torus.k2, 1e-12)
    return Problem(
        torus,
        {"u": u, "v": v},
        _viscosity(rng, torus) - drag + rossby,
        lambda state: torus.solenoidal(torus.spectrum(_inertia(torus, state)[1] + force)),
        warm_up=40,
        static={"force_x": force[0], "force_y": force[1]},
    )


def boussinesq(rng: Generator, size: int) -> Problem:
    """The force is a buoyancy along y, which the flow carries. The walls in y are slippery."""
    torus, gravity = Torus(size, walls=(1,)), log_uniform(rng, 0.5, 2) / size
    layering = rng.uniform(-2, 2) / size

    def rate(state: np.ndarray) -> np.ndarray:
        (velocity, force), buoyancy = _inertia(torus, state), torus.fields(state[2])
        force[1] += gravity * buoyancy
        carried = -(1j * torus.k * torus.spectrum(velocity * buoyancy)).sum(0) - layering * state[1]
        return np.stack([*torus.solenoidal(torus.spectrum(force)), carried])

    u, v = 0.3 * random_flow(rng, torus)
    start = {"u": u, "v": v, "buoyancy": random_start(rng, torus, -1)}
    return Problem(torus, start, _viscosity(rng, torus) - 0.03 * torus.k2, rate, 1.0, warm_up=30)


def driven_tracer(rng: Generator, size: int) -> Problem:
    """dT/dt + (u . grad) T = nu lap(T) - r T + a source that oscillates. Only T is written."""
    torus, turning = Torus(size), 2 * np.pi / log_uniform(rng, 15, 80)
    viscosity, relaxation = _viscosity(rng, torus), log_uniform(rng, 0.01, 0.1)
    speed, strength = log_uniform(rng, 0.05, 0.7), turning * log_uniform(rng, 0.1, 2)

    def rate(state: np.ndarray) -> np.ndarray:
        velocity, force = _inertia(torus, state)
        carried = -(1j * torus.k * torus.spectrum(velocity * torus.fields(state[2]))).sum(0)
        driving = [carried + strength * state[3], -turning * state[4], turning * state[3]]
        return np.stack([*torus.solenoidal(torus.spectrum(force)), *driving])

    u, v = speed * (0.7 * random_flow(rng, torus) + 0.5 * direction(rng, torus))
    source = rng.normal(0, 0.5) + random_start(rng, torus)
    start = {"u": u, "v": v, "T": random_start(rng, torus), "source": source}
    start["later source"] = 0.3 * random_start(rng, torus)
    linear = np.stack([viscosity, viscosity, viscosity - relaxation, 0 * torus.k2, 0 * torus.k2])
    hidden = ("u", "v", "source", "later source")
    return Problem(torus, start, linear, rate, warm_up=60, hidden=hidden)


def obstacles(rng: Generator, size: int) -> Problem:
    """A constant flux past solids, in which a strong drag stops the flow (penalisation)."""
    torus = Torus(size)
    lumps = abs(blobs(rng, torus))
    solid = softened(torus, lumps > 0.6 * lumps.max()).clip(0, 1)

    def rate(state: np.ndarray) -> np.ndarray:
        velocity, force = _inertia(torus, state)
        return torus.solenoidal(torus.spectrum(force - 2 * solid * velocity)) * (torus.k2 > 0)

    u, v = 0.5 * direction(rng, torus) + 0.2 * random_flow(rng, torus)
    start, linear = {"u": u, "v": v}, _viscosity(rng, torus) - 0.03 * torus.k2
    return Problem(torus, start, linear, rate, warm_up=60, static={"solid": solid})
