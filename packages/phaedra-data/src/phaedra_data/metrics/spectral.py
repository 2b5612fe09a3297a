"""Errors in spectral space (SM.3.2), with the details that the authors' code adds.

A Fourier transform needs every point, so all of these are NaN for a field with holes.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

SPECTRAL_METRICS = ("min_coherence", "log_spectral_fidelity", "max_spectral_difference")
_SMOOTHING_SIDE = 7
# Shares of the peak power: below the first, a bin has no coherence; the others are floors.
_COHERENT_POWER, _RADIAL_FLOOR, _POWER_FLOOR = 1e-4, 1e-6, 1e-12


def spectral_errors(truth: np.ndarray, estimate: np.ndarray) -> dict[str, float]:
    """Coherence and fidelity in percent, and the largest difference in decades of power."""
    if np.isnan(truth).any() or not truth.any():
        return dict.fromkeys(SPECTRAL_METRICS, math.nan)
    true, estimated = (fft.fftn(field.astype(float)) for field in (truth, estimate))
    true_power, estimated_power = abs(true) ** 2, abs(estimated) ** 2
    floor = _POWER_FLOOR * true_power.max()
    scores = (
        _min_coherence(true * estimated.conj(), true_power, estimated_power),
        _log_fidelity(_in_rings(true_power), _in_rings(estimated_power)),
        float(abs(np.log10((true_power + floor) / (estimated_power + floor))).max()),
    )
    return dict(zip(SPECTRAL_METRICS, scores, strict=True))


def energy_spectrum(field: np.ndarray) -> np.ndarray:
    """The mean square of a field of any rank, split by whole wavenumbers from 0."""
    return _in_rings(abs(fft.fftn(field.astype(float), norm="forward")) ** 2)


def variance_spectrum(field: np.ndarray, periodic: Sequence[bool]) -> np.ndarray:
    """A field's variance, split by whole wavenumbers from 0. Holes take the field's mean.

    Open axes are tapered with a Hann window, or the jump between their ends would add to every
    wavenumber and hide any blurring.
    """
    holes = np.isnan(field)
    mean = field[~holes].mean(dtype=float) if not holes.all() else math.nan
    anomaly = np.where(holes, mean, field.astype(float)) - mean
    windows = (
        np.ones(size) if wraps else np.hanning(size + 2)[1:-1]
        for size, wraps in zip(field.shape, periodic, strict=True)
    )
    for window in np.ix_(*windows):
        anomaly *= window / np.sqrt(np.mean(window**2))
    return energy_spectrum(anomaly)


def _min_coherence(cross: np.ndarray, true: np.ndarray, estimated: np.ndarray) -> float:
    """The squared coherence, as the authors report it. The paper's formula takes its root."""
    cross, true, estimated = (
        ndimage.uniform_filter(spectrum, _SMOOTHING_SIDE, mode="constant")
        for spectrum in (cross, true, estimated)
    )
    strong = true > _COHERENT_POWER * true.max()
    shared, possible = abs(cross[strong]) ** 2, true[strong] * estimated[strong]
    coherence = np.divide(shared, possible, out=np.zeros_like(shared), where=possible > 0)
    return 100 * min(float(coherence.min()), 1.0)


def _log_fidelity(true: np.ndarray, estimated: np.ndarray) -> float:
    floor = _RADIAL_FLOOR * true.max()
    true, estimated = np.log10(true / floor + 1), np.log10(estimated / floor + 1)
    return float(np.clip(100 * (1 - abs(true - estimated).sum() / true.sum()), 0, 100))


def _in_rings(power: np.ndarray) -> np.ndarray:
    return np.bincount(_rings(power.shape), power.ravel())


@lru_cache(maxsize=1)
def _rings(shape: tuple[int, ...]) -> np.ndarray:
    wavenumbers = np.ix_(*(np.round(fft.fftfreq(n) * n) for n in shape))
    return np.sqrt(sum(k**2 for k in wavenumbers)).astype(np.int32).ravel()
