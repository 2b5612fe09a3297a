"""Simple forecasts of a series with a daily cycle, which a surrogate has to beat.

A series is [frame, point], and each forecast [start, lead, point] for a day of leads.
"""

import numpy as np


def simple_forecasts(
    series: np.ndarray, fitted: int, starts: np.ndarray, day: int
) -> dict[str, np.ndarray]:
    """Whatever is fitted sees the first `fitted` frames. A day has `day` frames."""
    targets = np.add.outer(starts, np.arange(1, day + 1))
    usual = np.array([series[phase:fitted:day].mean(0) for phase in range(day)])
    cycle = np.resize(usual, series.shape)
    departures = series - cycle
    regressed = [_regressed(departures, fitted, starts, lead, day) for lead in range(1, day + 1)]
    return {
        "Persistence": np.broadcast_to(series[starts, None], (*targets.shape, series.shape[1])),
        "The same hour yesterday": series[targets - day],
        "The daily cycle": cycle[targets],
        "A regression on four past hours": cycle[targets] + np.stack(regressed, 1),
    }


def _regressed(
    departures: np.ndarray, fitted: int, starts: np.ndarray, lead: int, day: int
) -> np.ndarray:
    """On the newest two frames, the oldest of the last day, and the one a day before the target."""
    lags, examples = np.array([0, 1, day - 1, day - lead]), np.arange(day - 1, fitted - lead)

    def predictors(frames: np.ndarray) -> np.ndarray:
        return np.moveaxis(departures[np.subtract.outer(frames, lags)], 1, -1)

    table = predictors(examples).reshape(-1, len(lags))
    weights, *_ = np.linalg.lstsq(table, departures[examples + lead].ravel(), rcond=None)
    return predictors(starts) @ weights
