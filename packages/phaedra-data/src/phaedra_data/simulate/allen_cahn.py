"""The Allen-Cahn equation on the unit square with u = 0 on its edge (the paper's SM.2.3.2).

    du/dt = lap(u) - rate^2 u (u^2 - 1)

Strang splitting of two exact steps: diffusion in sine modes, and the reaction in closed form.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from phaedra_data.simulate.elliptic import wall_eigenvalues


def solve_allen_cahn(u: np.ndarray, times: np.ndarray, rate: float = 220) -> Iterator[np.ndarray]:
    """Yields u [N, N] at each time, from `u` at time 0."""
    eigenvalues = wall_eigenvalues(len(u))
    for span in np.diff(times, prepend=0):
        steps = max(1, int(np.ceil(span * rate**2 / 0.05)))
        diffusion, relaxed = np.exp(-eigenvalues * span / steps), np.exp(-(rate**2) * span / steps)
        for _ in range(steps):
            u = _react(fft.idstn(fft.dstn(_react(u, relaxed)) * diffusion), relaxed)
        yield u


def _react(u: np.ndarray, relaxed: float) -> np.ndarray:
    """Half a step of the reaction; `relaxed` is exp(-rate^2 step)."""
    return u / np.sqrt(relaxed + (1 - relaxed) * u * u)
