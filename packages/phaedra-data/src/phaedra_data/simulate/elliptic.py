"""Steady problems on the unit square with u = 0 on its edge (the paper's SM.2.3.2).

Poisson:  -lap(u) = f                Darcy:  -div(a grad(u)) = f
A medium that absorbs adds  s u  to the left side.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft, sparse
from scipy.sparse.linalg import spsolve

from phaedra_data.simulate.starts import cell_centres


def sine_series(rng: Generator, size: int, terms: int, decay: float) -> np.ndarray:
    """Eq. 19: the sum of a_ij (i^2 + j^2)^-decay sin(pi i x) sin(pi j y), a from U[-1, 1]."""
    k = np.arange(1, terms + 1)
    basis = np.sin(np.pi * cell_centres(size)[:, None] * k)
    return (
        basis @ (rng.uniform(-1, 1, (terms, terms)) * (k[:, None] ** 2 + k**2) ** -decay) @ basis.T
    )


def wall_eigenvalues(size: int) -> np.ndarray:
    """Eigenvalues of -lap for the modes of a type-2 sine transform."""
    k = np.pi * np.arange(1, size + 1)
    return k[:, None] ** 2 + k**2


def solve_poisson(source: np.ndarray) -> np.ndarray:
    return fft.idstn(fft.dstn(source) / wall_eigenvalues(len(source)))


def two_phase_medium(rng: Generator, size: int) -> np.ndarray:
    """12 where a Gaussian field of covariance (-lap + 9)^-2 is positive, and 3 elsewhere."""
    k = np.pi * np.arange(48)
    weights = rng.normal(size=(48, 48)) / (k[:, None] ** 2 + k**2 + 9)
    weights[0, 0] = 0
    basis = np.cos(cell_centres(size)[:, None] * k)
    return np.where(basis @ weights @ basis.T > 0, 12.0, 3.0)


def solve_darcy(
    permeability: np.ndarray, source: np.ndarray, absorption: np.ndarray | float = 0.0
) -> np.ndarray:
    """Second-order finite volumes, with the harmonic mean of the permeability on each face."""
    size = len(permeability)
    difference = sparse.eye(size + 1, size) - sparse.eye(size + 1, size, k=-1)
    gradients = sparse.kron(difference, sparse.eye(size)), sparse.kron(sparse.eye(size), difference)
    # A face on the edge has one half cell of resistance, which abs(gradient) counts by itself.
    half_cells = 0.5 / permeability.ravel()
    across_x, across_y = (g.T @ sparse.diags(1 / (abs(g) @ half_cells)) @ g for g in gradients)
    absorbed = sparse.diags(np.broadcast_to(absorption, source.shape).ravel() / size**2)
    system = (across_x + across_y + absorbed).tocsc()
    return spsolve(system, source.ravel() / size**2).reshape(size, size)
