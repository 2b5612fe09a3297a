"""One true field beside its estimates, and every score that is taken of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from phaedra_data.core.grid import Grid
from phaedra_data.metrics import pointwise_errors
from phaedra_data.metrics.events import event_sums
from phaedra_data.metrics.forecasts import (
    anomaly_correlation,
    ensemble_scores,
    rank_histogram,
    vrmse,
    weighted_mean,
)
from phaedra_data.metrics.spectral import variance_spectrum
from phaedra_stack.evaluation.intermittency import windows_of
from phaedra_stack.evaluation.own_points import OwnPoints

MODEL, PERSISTENCE, SEASONAL = "forecast", "persistence", "seasonal_climatology"
CLIMATOLOGY, DAMPED, OTHER = "climatology", "damped_persistence", "other_model"
# A score's name, and the method that it rates.
Key = tuple[str, str]


@dataclass
class Comparison:
    """Means over the grid are weighted by area where it lies on a sphere.

    Attributes:
        estimates: Each method's field. The model's is under `MODEL`.
        scored: The points that count, where the truth has them.
        members: The ensemble, [M, *grid].
        thresholds: Of an intermittent variable, the values from which a point counts as an event.
        own: The input's mesh or stretched grid, where all but spectra and events are then scored.
    """

    grid: Grid
    truth: np.ndarray
    estimates: Mapping[str, np.ndarray]
    scored: np.ndarray
    members: np.ndarray | None = None
    thresholds: Sequence[float] = ()
    own: OwnPoints | None = None

    def scores(self) -> dict[Key, float | np.ndarray]:
        areas = self.grid.cell_areas()
        truth, weights = np.where(self.scored, self.truth, np.nan), 1.0 if areas is None else areas
        estimates, found, members = dict(self.estimates), self._spectra(), self.members
        if members is not None:
            estimates["ensemble_mean"] = members.mean(0)
        for method, estimate in estimates.items():
            if self.thresholds and method not in ("tokenizer", CLIMATOLOGY, SEASONAL):
                how = windows_of(self.grid), self.grid.periodic, weights
                sums = [event_sums(truth, estimate, level, *how) for level in self.thresholds]
                found["event_sums", method] = np.array(sums)
        if own := self.own:
            estimates = {method: own.restored(field) for method, field in estimates.items()}
            scored = own.marked(self.scored) & ~np.isnan(estimates[MODEL])
            if own.start is not None:
                estimates[PERSISTENCE], scored = own.start, scored & ~np.isnan(own.start)
            truth, weights = np.where(scored, own.truth, np.nan), own.weights
            members = None if members is None else np.stack(list(map(own.restored, members)))
        if members is not None:
            found |= _of_ensemble(truth, members, weights)
        for method, estimate in estimates.items():
            found |= {(n, method): v for n, v in _errors(truth, estimate, weights).items()}
        if (normal := estimates.get(SEASONAL)) is not None:
            for method in (one for one in (MODEL, PERSISTENCE, DAMPED) if one in estimates):
                correlation = anomaly_correlation(truth, estimates[method], normal, weights)
                found["anomaly_correlation", method] = correlation
        if (start := estimates.get(PERSISTENCE)) is not None:
            for method, field in ((MODEL, estimates[MODEL]), ("truth", truth)):
                change = np.where(np.isnan(truth), np.nan, field.astype(float) - start)
                found["mean_drift", method] = weighted_mean(change, weights)
        return found

    def _spectra(self) -> dict[Key, float | np.ndarray]:
        holes = np.isnan(self.truth) | np.isnan(self.estimates[MODEL])
        fields = {"truth": self.truth, MODEL: self.estimates[MODEL]}
        fields["error"] = fields[MODEL] - self.truth
        return {
            ("spectra", name): variance_spectrum(np.where(holes, np.nan, f), self.grid.periodic)
            for name, f in fields.items()
        }


def _errors(
    truth: np.ndarray, estimate: np.ndarray, weights: np.ndarray | float
) -> dict[str, float]:
    error, relative = estimate.astype(float) - truth, pointwise_errors(truth, estimate, 1.0)
    return {
        "vrmse": vrmse(truth, estimate),
        "mse": weighted_mean(error**2, weights),
        "mae": weighted_mean(abs(error), weights),
        "bias": weighted_mean(error, weights),
        "relative_l1": relative["relative_l1"],
        "relative_l2": relative["relative_l2"],
    }


def _of_ensemble(
    truth: np.ndarray, members: np.ndarray, weights: np.ndarray | float
) -> dict[Key, float | np.ndarray]:
    found, size = ensemble_scores(truth, members, weights), weighted_mean(abs(truth), weights)
    found["relative_crps"] = 100 * found["crps"] / size if size else np.nan
    ranks = {("rank_histogram", MODEL): rank_histogram(truth, members, weights)}
    return {(name, MODEL): value for name, value in found.items()} | ranks
