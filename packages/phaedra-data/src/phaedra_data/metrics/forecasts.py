"""Scores of forecasts over the points that the truth has, each with its weight."""

import numpy as np


def weighted_mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> float:
    """Of [H, W], without its NaN."""
    known = ~np.isnan(values)
    weights = np.broadcast_to(weights, values.shape)[known]
    return float(np.average(values[known], weights=weights)) if weights.any() else np.nan


def ensemble_scores(
    truth: np.ndarray, members: np.ndarray, weights: np.ndarray | float = 1.0
) -> dict[str, float]:
    """Of members [M, H, W], in the field's units or their square.

    `crps` is the fair form, which does not depend on M on average. `variance` is scaled by
    (M + 1) / M, so that it equals the mean's `squared_error` for a calibrated ensemble.
    """
    count, errors = len(members), np.sort(members - truth.astype(float), 0)
    ranks = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    fields = {
        "crps": abs(errors).mean(0) - np.tensordot(ranks, errors, 1),
        "variance": errors.var(0, ddof=1) * (count + 1) / count,
        "squared_error": errors.mean(0) ** 2,
    }
    return {name: weighted_mean(field, weights) for name, field in fields.items()}
