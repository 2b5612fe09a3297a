"""Compressible Euler equations on the periodic unit square (the paper's Eq. 15 to 17).

    d/dt (rho, rho u, rho v, E) + div F = 0,    E = p / (gamma - 1) + rho (u^2 + v^2) / 2

MUSCL-Hancock with HLLC fluxes, split by dimension. The paper's data used WENO. The kernels are
float32 and free of branches so that they vectorise.
"""

from collections.abc import Iterator

import numba
import numpy as np

GAMMA = np.float32(1.4)
COURANT = 0.8
_ZERO, _HALF, _ONE, _TWO, _FLOOR = np.array([0, 0.5, 1, 2, 1e-5], np.float32)

_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")
_inline = numba.njit(inline="always", fastmath=True, error_model="numpy")


def to_conserved(primitive: np.ndarray) -> np.ndarray:
    rho, u, v, p = primitive
    return np.stack([rho, rho * u, rho * v, p / (GAMMA - 1) + rho * (u * u + v * v) / 2])


def to_primitive(conserved: np.ndarray) -> np.ndarray:
    rho, mu, mv, energy = conserved
    pressure = (GAMMA - 1) * (energy - (mu * mu + mv * mv) / rho / 2)
    return np.stack([rho, mu / rho, mv / rho, pressure])


def solve_euler(conserved: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the conserved state [4, N, N] at each time, from `conserved` at time 0."""
    state = np.array(conserved, np.float32, order="C")
    turned = np.empty_like(state)
    spacing, now = 1 / state.shape[1], 0.0
    for time in times:
        while now < time:
            # Two steps, y x then x y, make the splitting second order and share a transpose.
            pairs = np.ceil((time - now) * _fastest_wave(state) / (2 * COURANT * spacing))
            step = (time - now) / (2 * pairs)
            ratio = np.float32(step / spacing)
            _sweep(state, 2, 1, ratio)
            _transpose(state, turned)
            _sweep(turned, 1, 2, ratio)
            _sweep(turned, 1, 2, ratio)
            _transpose(turned, state)
            _sweep(state, 2, 1, ratio)
            now = time if pairs == 1 else now + 2 * step
        yield state.copy()


def _fastest_wave(state: np.ndarray) -> float:
    rho, u, v, p = to_primitive(state)
    return float((np.maximum(abs(u), abs(v)) + np.sqrt(GAMMA * abs(p / rho))).max())


@_kernel
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    """In strips: NumPy's copy thrashes the cache when the side is a power of two."""
    n = source.shape[1]
    for k in range(4):
        for first in range(0, n, 8):
            for j in range(n):
                strip = target[k, j, first : first + 8]
                for i in range(len(strip)):
                    strip[i] = source[k, first + i, j]


@_kernel
def _sweep(state: np.ndarray, normal: int, tangent: int, ratio: np.float32) -> None:
    """One step along the last axis, in place. `normal` indexes the momentum along that axis."""
    n = state.shape[2]
    cells, low = np.empty((4, n + 4), np.float32), np.empty((4, n + 2), np.float32)
    high, flux = np.empty((4, n + 2), np.float32), np.empty((4, n + 1), np.float32)
    for row in range(state.shape[1]):
        line = (state[0, row], state[normal, row], state[tangent, row], state[3, row])
        for i in range(n):
            rho = max(line[0][i], _FLOOR)
            u, v = line[1][i] / rho, line[2][i] / rho
            p = (GAMMA - _ONE) * (line[3][i] - _HALF * rho * (u * u + v * v))
            cells[0, i + 2], cells[1, i + 2], cells[2, i + 2] = rho, u, v
            cells[3, i + 2] = max(p, _FLOOR)
        for k in range(4):
            cells[k, 0], cells[k, 1] = cells[k, n], cells[k, n + 1]
            cells[k, n + 2], cells[k, n + 3] = cells[k, 2], cells[k, 3]
        _predict_faces(cells, low, high, ratio)
        _hllc(high, low, flux)
        for k in range(4):
            values, through = line[k], flux[k]
            for i in range(n):
                values[i] -= ratio * (through[i + 1] - through[i])


@_inline
def _limited_slope(before: np.float32, here: np.float32, after: np.float32) -> np.float32:
    """The monotonised central limiter."""
    left, right = here - before, after - here
    central = _HALF * (left + right)
    rising = max(min(central, _TWO * min(left, right)), _ZERO)
    return rising + min(max(central, _TWO * max(left, right)), _ZERO)


@_kernel
def _predict_faces(cells: np.ndarray, low: np.ndarray, high: np.ndarray, ratio: np.float32) -> None:
    """Primitive values at each cell's two faces, half a step ahead."""
    count, half_step = low.shape[1], _HALF * ratio
    for k in range(4):
        values, slopes = cells[k], high[k]
        for i in range(count):
            slopes[i] = _limited_slope(values[i], values[i + 1], values[i + 2])
    for i in range(count):
        rho, u = cells[0, i + 1], cells[1, i + 1]
        low[0, i] = rho - half_step * (u * high[0, i] + rho * high[1, i])
    for i in range(count):
        rho, u = cells[0, i + 1], cells[1, i + 1]
        low[1, i] = u - half_step * (u * high[1, i] + high[3, i] / rho)
    for i in range(count):
        low[2, i] = cells[2, i + 1] - half_step * cells[1, i + 1] * high[2, i]
    for i in range(count):
        u, p = cells[1, i + 1], cells[3, i + 1]
        low[3, i] = p - half_step * (u * high[3, i] + GAMMA * p * high[1, i])
    for k in range(4):
        lows, highs = low[k], high[k]
        for i in range(count):
            centre, reach = lows[i], _HALF * highs[i]
            lows[i], highs[i] = centre - reach, centre + reach


@_kernel
def _hllc(left: np.ndarray, right: np.ndarray, flux: np.ndarray) -> None:
    """The flux between `left[:, i]` and `right[:, i + 1]`, taken on the contact's upwind side."""
    for i in range(flux.shape[1]):
        rho_l, u_l, v_l = max(left[0, i], _FLOOR), left[1, i], left[2, i]
        rho_r, u_r, v_r = max(right[0, i + 1], _FLOOR), right[1, i + 1], right[2, i + 1]
        p_l, p_r = max(left[3, i], _FLOOR), max(right[3, i + 1], _FLOOR)
        c_l, c_r = np.sqrt(GAMMA * p_l / rho_l), np.sqrt(GAMMA * p_r / rho_r)
        s_l, s_r = min(u_l - c_l, u_r - c_r), max(u_l + c_l, u_r + c_r)
        m_l, m_r = rho_l * (s_l - u_l), rho_r * (s_r - u_r)
        contact = (p_r - p_l + m_l * u_l - m_r * u_r) / (m_l - m_r)
        from_left = contact >= _ZERO
        rho, p = (rho_l if from_left else rho_r), (p_l if from_left else p_r)
        u, v = (u_l if from_left else u_r), (v_l if from_left else v_r)
        wave, mass = (s_l if from_left else s_r), (m_l if from_left else m_r)
        # Zero for supersonic flow, where the star state drops out.
        reach = min(s_l, _ZERO) if from_left else max(s_r, _ZERO)
        energy = p / (GAMMA - _ONE) + _HALF * rho * (u * u + v * v)
        rho_star = mass / (wave - contact)
        energy_star = rho_star * (energy / rho + (contact - u) * (contact + p / mass))
        mass_flux = rho * u + reach * (rho_star - rho)
        flux[0, i] = mass_flux
        flux[1, i] = rho * u * u + p + reach * (rho_star * contact - rho * u)
        flux[2, i] = mass_flux * v
        flux[3, i] = (energy + p) * u + reach * (energy_star - energy)
