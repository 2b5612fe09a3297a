"""A random problem, its random starts, and how it becomes a run of frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.spectral import Rate, Torus, solve_spectral, stepper

# From one frame to the next, as a share of the deviation.
CHANGES = 0.02, 0.5
_MOST_STEPS_A_FRAME, _MOST_EXACT_STEPS = 8, 64
_BLOWN_UP = 100


@dataclass(frozen=True)
class Problem:
    """Lengths are in cells, so a higher resolution is a larger domain.

    Attributes:
        start: Each variable's field.
        step: The longest time step that is stable.
        warm_up: From a quarter of these steps to all of them pass before the first frame.
        hidden: Variables that drive the others, and are not written.
        static: Fields that the equation holds and does not change.
    """

    torus: Torus
    start: dict[str, np.ndarray]
    linear: Any
    nonlinear: Rate | None = None
    step: float = 0.8
    warm_up: int = 0
    static: dict[str, np.ndarray] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()


def solve_random(
    draw: Callable[[Generator, int], Problem],
    rng: Generator,
    size: int,
    times: np.ndarray,
    law: int | None = None,
) -> dict[str, np.ndarray]:
    """Each run has its own time scale, so `times` only counts its frames.

    Runs of one `law` share their coefficients, static fields and time scale.
    """
    shared = rng if law is None else np.random.default_rng(law)
    typical, change = draw(shared, size), log_uniform(shared, *CHANGES)
    problem = typical if law is None else replace(typical, start=draw(rng, size).start)
    torus, warm_up = problem.torus, round(problem.warm_up * rng.uniform(0.25, 1))
    with np.errstate(all="ignore"):
        for finer in (1, 2, 4, 8):
            step, start = problem.step / finer, _warmed(problem, warm_up, finer)
            if law is None:
                steps = _steps_a_frame(problem, start, step, change)
            else:
                usual = _warmed(typical, typical.warm_up // 2, 2)
                steps = finer * _steps_a_frame(typical, usual, typical.step, change)
            whole = max(1, math.ceil(steps))
            counts, shorter = whole * np.arange(len(times)), step * steps / whole
            frames = solve_spectral(
                torus, problem.linear, problem.nonlinear, start, counts, shorter
            )
            if abs(frames).max() < _BLOWN_UP:
                break
        else:
            return solve_random(draw, rng, size, times, law)
    moving = dict(zip(problem.start, frames.real, strict=True))
    moving = {name: values for name, values in moving.items() if name not in problem.hidden}
    moving |= {} if torus.real else {"u_imaginary": frames[0].imag}
    return moving | {name: torus.inside(values) for name, values in problem.static.items()}


def _warmed(problem: Problem, steps: int, finer: int) -> np.ndarray:
    advance = stepper(problem.linear, problem.nonlinear, problem.step / finer)
    state = problem.torus.spectrum(np.stack(list(problem.start.values())))
    for _ in range(steps * finer):
        state = advance(state)
    return problem.torus.fields(state)


def _steps_a_frame(problem: Problem, start: np.ndarray, step: float, change: float) -> float:
    torus, advance = problem.torus, stepper(problem.linear, problem.nonlinear, step)
    later = torus.fields(advance(torus.spectrum(start)))
    deviation = np.sqrt(sum(np.var(values) for values in start) / len(start))
    steps = change * deviation / (np.sqrt(np.mean(abs(later - start) ** 2)) + 1e-20)
    return float(np.fmin(steps, _MOST_STEPS_A_FRAME if problem.nonlinear else _MOST_EXACT_STEPS))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(rng: Generator, torus: Torus) -> np.ndarray:
    """A unit vector that broadcasts against vector fields and against `torus.k`."""
    vector = rng.normal(size=torus.rank)
    return (vector / np.linalg.norm(vector)).reshape(-1, *[1] * torus.rank).astype(np.float32)


def grid_damping(torus: Torus) -> np.ndarray:
    """Removes what piles up at the finest scale, and little else."""
    return -0.5 * (torus.k2 / 4.4) ** 4


def smooth_field(rng: Generator, torus: Torus, slope: float = 6) -> np.ndarray:
    """A Gaussian field of unit deviation, with a spectrum of `slope` past a random scale."""
    corner = log_uniform(rng, 2 * np.pi / torus.size, max(0.5, 2 * np.pi / torus.size))
    noise = torus.spectrum(rng.normal(size=torus.shape))
    return _standard(torus.fields(noise * (1 + torus.k2 / corner**2) ** (-slope / 2)).real)


def random_start(rng: Generator, torus: Torus, sign: int = 1) -> np.ndarray:
    """Smooth or rough noise, a few waves, blobs or fronts, between -1 and 1."""
    kind = rng.integers(5)
    if kind == 0:
        field = np.tanh(smooth_field(rng, torus) * log_uniform(rng, 2, 10) + rng.normal())
    elif kind == 1:
        field = blobs(rng, torus)
    elif kind == 2:
        few = torus.k2 <= (2 * np.pi * rng.uniform(1.1, 6) / torus.size) ** 2
        field = _standard(torus.fields(torus.spectrum(rng.normal(size=torus.shape)) * few).real)
    else:
        field = smooth_field(rng, torus, slope=rng.uniform(1.5, 6))
    return _peaking_at_one(softened(torus, torus.mirrored(field, sign)))


def blobs(rng: Generator, torus: Torus) -> np.ndarray:
    field, places = np.zeros(torus.shape), np.indices(torus.shape)
    for _ in range(rng.integers(1, 9)):
        centre = rng.uniform(0, torus.size, (torus.rank, *[1] * torus.rank))
        apart = (places - centre + torus.size / 2) % torus.size - torus.size / 2
        radius = log_uniform(rng, 2, max(2, torus.size / 6))
        field += rng.choice([-1, 1]) * rng.uniform(0.4, 1) * np.exp(-(apart**2).sum(0) / radius**2)
    return field


def random_flow(rng: Generator, torus: Torus) -> np.ndarray:
    """A velocity [2, *grid] without divergence, and with no component above 1."""
    stream = torus.spectrum(torus.mirrored(smooth_field(rng, torus, rng.uniform(3.5, 7)), -1))
    along_x, along_y = torus.gradient(stream[None])[:, 0]
    return _peaking_at_one(np.stack([along_y, -along_x]))


def softened(torus: Torus, field: np.ndarray) -> np.ndarray:
    """Without the ringing that a sharp cut of its spectrum would leave."""
    return torus.fields(torus.spectrum(field) * np.exp(-((torus.k2 / 2) ** 2))).real


def _standard(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / field.std()


def _peaking_at_one(field: np.ndarray) -> np.ndarray:
    return (field / abs(field).max()).astype(np.float32)
