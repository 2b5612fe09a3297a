"""Errors in physical space (SM.3.1), in percent, over the points that the truth has."""

import math

import numpy as np

_BLOCK_POINTS = 2**20


def pointwise_errors(truth: np.ndarray, estimate: np.ndarray, std: float) -> dict[str, float]:
    """NaN where a metric is undefined: no valid point, or a zero to divide by.

    The paper prints nMAE without its absolute value, and nRMSE with 1/N outside the root. These
    are the forms that its figures use. `std` is the variable's over the whole dataset.
    """
    count, largest, sums = 0, 0.0, np.zeros(4)
    rows = max(1, _BLOCK_POINTS // math.prod(truth.shape[1:]))
    for first in range(0, len(truth), rows):
        true, estimated = (
            truth[first : first + rows].ravel(),
            estimate[first : first + rows].ravel(),
        )
        if (holes := np.isnan(true)).any():
            true, estimated = true[~holes], estimated[~holes]
        true = true.astype(float)
        error = abs(estimated - true)
        sums += error.sum(), np.square(error).sum(), abs(true).sum(), np.square(true).sum()
        count, largest = count + len(error), np.maximum(largest, error.max(initial=0))
    absolute, squared, true_absolute, true_squared = sums.tolist()
    return {
        "nmae": _percent(absolute, count * std),
        "nrmse": _percent(math.sqrt(squared), math.sqrt(count) * std),
        "max_error": _percent(float(largest), std if count else 0),
        "relative_l1": _percent(absolute, true_absolute),
        "relative_l2": _percent(math.sqrt(squared), math.sqrt(true_squared)),
    }


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else math.nan
