"""Scores of intermittent fields such as rain. An event is a value at or above a threshold."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter

from phaedra_data.metrics.forecasts import weighted_mean


def event_sums(
    truth: np.ndarray,
    estimate: np.ndarray,
    threshold: float,
    windows: Sequence[int],
    periodic: Sequence[bool],
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """The fractions Brier score and its worst possible value for each window, [W, 2].

    These are MSE(n) and MSE(n)ref of Roberts and Lean (2008). Add them up over forecasts before
    taking a score. A window is a box of that many points a side. It wraps around a periodic axis,
    and elsewhere it finds no events outside the grid, or in the truth's holes.
    """
    known, modes = ~np.isnan(truth), ["wrap" if wraps else "constant" for wraps in periodic]
    events = [((field >= threshold) & known).astype(float) for field in (truth, estimate)]
    sums = []
    for window in windows:
        true, estimated = (uniform_filter(one, window, mode=modes) for one in events)
        squares = (estimated - true) ** 2, estimated**2 + true**2
        sums.append([weighted_mean(np.where(known, one, np.nan), weights) for one in squares])
    return np.array(sums)


def fractions_skill_score(sums: np.ndarray) -> np.ndarray:
    """From `event_sums` [..., 2]: 1 is perfect. It is NaN where neither field has an event."""
    return 1 - sums[..., 0] / np.where(sums[..., 1], sums[..., 1], np.nan)


def critical_success_index(sums: np.ndarray) -> np.ndarray:
    """Hits over hits, misses and false alarms, from the `event_sums` of a window of one point."""
    wrong = sums[..., 0]
    hits = (sums[..., 1] - wrong) / 2
    return hits / np.where(hits + wrong, hits + wrong, np.nan)
