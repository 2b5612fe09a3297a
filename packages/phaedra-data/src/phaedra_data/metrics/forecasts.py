"""Scores of forecasts over the points that the truth has, each with its weight."""

import numpy as np


def weighted_mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> float:
    """Of a field of any rank, without its NaN."""
    known = ~np.isnan(values)
    weights = np.broadcast_to(weights, values.shape)[known]
    return float(np.average(values[known], weights=weights)) if weights.any() else np.nan


def vrmse(truth: np.ndarray, estimate: np.ndarray) -> float:
    """The Well's score: the RMSE over the truth's deviation in space. The truth's mean scores 1.

    The Well adds 1e-7 to the variance, which would flatter fields in small units. Here a
    constant field has no score.
    """
    known = ~np.isnan(truth)
    true = truth[known].astype(float)
    if not true.size or not np.ptp(true):
        return np.nan
    return float(np.sqrt(np.square(estimate[known] - true).mean() / true.var(ddof=1)))


def anomaly_correlation(
    truth: np.ndarray, estimate: np.ndarray, normal: np.ndarray, weights: np.ndarray | float = 1.0
) -> float:
    """The uncentred correlation of the two departures from the climatology `normal`."""
    true, estimated = truth.astype(float) - normal, estimate.astype(float) - normal
    estimated[np.isnan(true)] = np.nan
    scale = np.sqrt(weighted_mean(true**2, weights) * weighted_mean(estimated**2, weights))
    return weighted_mean(true * estimated, weights) / float(scale) if scale else np.nan


def rank_histogram(
    truth: np.ndarray, members: np.ndarray, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """The share of the points at which 0, 1, ..., M of the members lie below the truth.

    A tie, as between dry points, is shared among the ranks that it spans.
    """
    known, ranks = ~np.isnan(truth), len(members) + 1
    lowest, highest = (members < truth).sum(0)[known], (members <= truth).sum(0)[known]
    shares = np.broadcast_to(weights, truth.shape)[known] / (highest - lowest + 1)
    steps = np.bincount(lowest, shares, ranks + 1) - np.bincount(highest + 1, shares, ranks + 1)
    totals = np.maximum(np.cumsum(steps)[:ranks], 0)
    return totals / totals.sum() if totals.any() else np.full(ranks, np.nan)


def ensemble_scores(
    truth: np.ndarray, members: np.ndarray, weights: np.ndarray | float = 1.0
) -> dict[str, float]:
    """Of members [M, *grid], in the field's units or their square.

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
