"""Incompressible Navier-Stokes equations on the periodic unit square (the paper's Eq. 18).

    d(omega)/dt + u . grad(omega) = nu lap(omega),    omega = dv/dx - du/dy,    div u = 0

Pseudo-spectral with the two-thirds rule, and fourth-order Runge-Kutta with an integrating factor.
As in PDEgym, the viscosity 0.05 / N acts only on modes above sqrt(N).
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft

COURANT = 0.8


def _modes(size: int) -> np.ndarray:
    """Integer wavenumbers [2, N, N / 2 + 1] of a real transform."""
    along_x, along_y = fft.fftfreq(size, 1 / size), fft.rfftfreq(size, 1 / size)
    return np.stack(np.meshgrid(along_x, along_y, indexing="ij"))


def _biot_savart(modes: np.ndarray) -> np.ndarray:
    """The factors that turn a vorticity spectrum into the two velocity spectra."""
    return 1j * np.stack([modes[1], -modes[0]]) / (2 * np.pi * np.maximum((modes**2).sum(0), 1))


def velocity_of(vorticity: np.ndarray) -> np.ndarray:
    """The divergence-free velocity [2, N, N] of zero mean that has this vorticity."""
    return fft.irfft2(_biot_savart(_modes(len(vorticity))) * fft.rfft2(vorticity), vorticity.shape)


def vorticity_of(velocity: np.ndarray) -> np.ndarray:
    (kx, ky), (u, v) = _modes(velocity.shape[1]), fft.rfft2(velocity)
    return fft.irfft2(2j * np.pi * (kx * v - ky * u), velocity.shape[1:])


def solve_navier_stokes(velocity: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the velocity [2, N, N] at each time, from the rotational part of `velocity` at 0."""
    size, grid = velocity.shape[1], velocity.shape[1:]
    modes = _modes(size)
    kept, squared = abs(modes).max(0) < size / 3, (modes**2).sum(0)
    decay = (0.05 / size * 4 * np.pi**2 * squared * (squared > size)).astype(np.float32)
    to_velocity = _biot_savart(modes).astype(np.complex64)
    # Basdevant's form of the advection needs four transforms in place of five.
    kx, ky = (2 * np.pi * modes * kept).astype(np.float32)
    shear, strain = kx**2 - ky**2, kx * ky

    def advection(spectrum: np.ndarray) -> np.ndarray:
        u, v = fft.irfft2(to_velocity * spectrum, grid)
        return shear * fft.rfft2(u * v) + strain * fft.rfft2(v * v - u * u)

    omega, now = (fft.rfft2(vorticity_of(velocity)) * kept).astype(np.complex64), 0.0
    for time in times:
        while now < time:
            speed = float(abs(fft.irfft2(to_velocity * omega, grid)).sum(0).max())
            steps = max(1, int(np.ceil((time - now) * speed * size / COURANT)))
            step = float(time - now) / steps
            half = np.exp(-decay * step / 2)
            k1 = advection(omega)
            k2 = advection(half * (omega + step / 2 * k1))
            k3 = advection(half * omega + step / 2 * k2)
            k4 = advection(half * (half * omega + step * k3))
            omega = half * (half * (omega + step / 6 * k1) + step / 3 * (k2 + k3)) + step / 6 * k4
            now = time if steps == 1 else now + step
        yield fft.irfft2(to_velocity * omega, grid)
