"""The local variance error of SM.3.1, which shows blurring and blocky artefacts."""

import math

import numpy as np
from scipy import ndimage

WINDOW = 7
_BLOCK_POINTS = 2**20


def local_variance_error(truth: np.ndarray, estimate: np.ndarray) -> float:
    """In percent, over the windows that lie inside the field and hold no hole.

    NaN if there is no such window, or the truth is constant in all of them.
    """
    worst = largest = 0.0
    rows = max(WINDOW, _BLOCK_POINTS // math.prod(truth.shape[1:]))
    for first in range(0, len(truth) - WINDOW + 1, rows):
        true, estimated = (f[first : first + rows + WINDOW - 1] for f in (truth, estimate))
        holes = np.isnan(true)
        if (whole := _window_means(holes.astype(float)) < 0.5 / WINDOW**truth.ndim).any():
            # About one of the values, or a large mean would swamp a small variance.
            origin = float(true[~holes][0])
            ours, theirs = (
                _variances(np.where(holes, 0, field.astype(float) - origin))[whole]
                for field in (true, estimated)
            )
            worst, largest = max(worst, abs(ours - theirs).max()), max(largest, ours.max())
    return float(100 * worst / largest) if largest else math.nan


def _variances(field: np.ndarray) -> np.ndarray:
    return _window_means(field**2) - _window_means(field) ** 2


def _window_means(field: np.ndarray) -> np.ndarray:
    inside = slice(WINDOW // 2, -(WINDOW // 2))
    return ndimage.uniform_filter(field, WINDOW)[(inside,) * field.ndim]
