"""Rotating shallow water in a channel: periodic in x, with slippery walls at y = 0 and 1.

    dh/dt + div(h u) = 0,    du/dt + (zeta + f) k x u = -grad(h + |u|^2 / 2) + nu lap(u)

Gravity and the mean depth are 1. Centred differences on a C grid, and four Runge-Kutta stages.
"""

import math

import numpy as np
from numpy.random import Generator

from phaedra_data.simulate.starts import cell_centres

CORIOLIS, COURANT = 8.0, 0.55
# The time that passes before the first frame, so that it shows moving water.
HEAD_START = 0.2
# In units of the spacing: it keeps a bore a few cells wide.
VISCOSITY = 0.1


def solve_shallow_water(
    state: np.ndarray, times: np.ndarray, viscosity: float = VISCOSITY
) -> np.ndarray:
    """(h, u, v) at the cell centres [3, T, N, N]. In `state`, u and v are on the lower faces."""
    size, frames = state.shape[-1], []
    state = state.astype(np.float32)
    state[2, :, 0] = 0
    for span in np.diff(times, prepend=0):
        fastest = np.sqrt(state[0].max()) + abs(state[1:]).max()
        steps = math.ceil(span * fastest * size / COURANT)
        for _ in range(steps):
            stage = state
            # Fourth order for linear waves, and second order for the rest.
            for share in (1 / 4, 1 / 3, 1 / 2, 1):
                stage = state + np.float32(share * span / steps) * _rate(stage, viscosity)
            state = stage
        h, u, v = state
        frames.append([h, (u + _east(u)) / 2, (v + _north(v)) / 2])
    return np.swapaxes(frames, 0, 1)


def _east(field: np.ndarray) -> np.ndarray:
    return np.roll(field, -1, 0)


def _west(field: np.ndarray) -> np.ndarray:
    return np.roll(field, 1, 0)


def _north(field: np.ndarray) -> np.ndarray:
    """Both walls are the first row of faces, where v and the vorticity are zero."""
    return np.roll(field, -1, 1)


def _south(field: np.ndarray) -> np.ndarray:
    return np.roll(field, 1, 1)


def _rate(state: np.ndarray, viscosity: float) -> np.ndarray:
    (h, u, v), size = state, state.shape[-1]
    flux_x, flux_y = u * (h + _west(h)) / 2, v * (h + _south(h)) / 2
    vorticity = size * (v - _west(v) - u + _south(u))
    vorticity[:, 0] = 0
    divergence = _east(u) - u + _north(v) - v
    head = h + (u * u + _east(u * u) + v * v + _north(v * v)) / 4 - viscosity * divergence
    along = (vorticity + CORIOLIS) * (v + _west(v)) / 2
    across = (vorticity + CORIOLIS) * (u + _south(u)) / 2
    dh = -size * (_east(flux_x) - flux_x + _north(flux_y) - flux_y)
    du = (along + _north(along)) / 2 - size * (head - _west(head))
    dv = -(across + _east(across)) / 2 - size * (head - _south(head))
    du -= viscosity * (_north(vorticity) - vorticity)
    dv += viscosity * (_east(vorticity) - vorticity)
    dv[:, 0] = 0
    return np.stack([dh, du, dv])


def adjusting_bumps(rng: Generator, size: int, times: np.ndarray) -> dict[str, np.ndarray]:
    """Water at rest with a few bumps and dips, which shed waves and leave eddies."""
    count = rng.integers(3, 8)
    centres, radius = rng.random((2, 1, count)), rng.uniform(0.06, 0.15, count)
    apart = cell_centres(size)[:, None] - centres
    apart[0] = (apart[0] + 0.5) % 1 - 0.5
    along_x, along_y = np.exp(-(apart**2) / (2 * radius**2))
    bumps = (along_x * rng.uniform(-1, 1, count)) @ along_y.T
    h = 1 + rng.uniform(0.15, 0.3) * (bumps - bumps.mean()) / abs(bumps - bumps.mean()).max()
    return dict(
        zip(
            "huv", solve_shallow_water(np.stack([h, 0 * h, 0 * h]), HEAD_START + times), strict=True
        )
    )
