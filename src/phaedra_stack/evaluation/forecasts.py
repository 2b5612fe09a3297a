"""Scores a surrogate's predicted frames, beside persistence and the tokenizer's own error."""

from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

import numpy as np

from phaedra_data import Source
from phaedra_data.core.progress import progress
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.metrics.forecasts import ensemble_scores, weighted_mean
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.stores.channels import ChannelCodec

METHODS = ("forecast", "persistence", "tokenizer")
WEATHER_METHODS = ("forecast", "persistence", "climatology")
DEFAULT_STEPS = 20
PICTURED_CHANNELS = 4

Curves = dict[str, list[float | None]]


@dataclass
class ForecastScores:
    """`steps[i]` holds the running means after `i + 1` steps, over `trajectories` forecasts.

    `pictures` has the first one's (truth, forecast) at a few steps, by channel and step.
    """

    trajectories: int
    steps: list[Averages]
    members: int | None = None
    on_sphere: bool = False
    pictures: dict[str, dict[int, tuple[np.ndarray, np.ndarray]]] = field(default_factory=dict)
    negative_points: dict[str, int] = field(default_factory=dict)
    x_first: bool = False

    @property
    def channels(self) -> list[str]:
        return list(self.steps[0].sums)

    def _curve(self, key: str, channel: str | None) -> list[float | None]:
        return [(s.by_channel()[channel] if channel else s.overall())[key] for s in self.steps]

    def curves(self, channel: str | None = None) -> Curves:
        """Each method's relative L1 at each step, for one channel or as the mean of all."""
        return {method: self._curve(method, channel) for method in METHODS}

    def rmse(self, channel: str) -> Curves:
        """On a latitude-longitude grid: area-weighted, and in the channel's units."""
        squares = {method: self._curve(f"{method} mse", channel) for method in WEATHER_METHODS}
        return {method: [s and s**0.5 for s in curve] for method, curve in squares.items()}

    def ensemble(self, channel: str | None = None) -> Curves:
        """CRPS in percent of the truth's mean size, as relative L1 is, and spread over error."""
        ratios = Averages()
        for name in [channel] if channel else self.channels:
            pairs = zip(*(self._curve(k, name) for k in ("variance", "squared_error")), strict=True)
            each = [
                (spread / error) ** 0.5 if spread is not None and error else np.nan
                for spread, error in pairs
            ]
            ratios.add(name, {str(step): ratio for step, ratio in enumerate(each)})
        curves = {"relative_crps": self._curve("relative_crps", channel)}
        curves["spread_to_error"] = list(ratios.overall().values())
        return curves | ({"crps": self._curve("crps", channel)} if channel else {})

    def to_json(self) -> dict[str, Any]:
        def scores(channel: str | None) -> dict[str, Any]:
            weather = {"rmse": self.rmse(channel)} if channel and self.on_sphere else {}
            spread = self.ensemble(channel) if self.members else {}
            return {"relative_l1": self.curves(channel), **weather, **spread}

        return {
            "trajectories": self.trajectories,
            **scores(None),
            "variables": {name: scores(name) for name in self.channels},
            "negative_points": self.negative_points,
        }


def evaluate_forecasts(
    forecaster: Forecaster,
    source: Source,
    steps: int | None = None,
    start: int | None = None,
    members: int | None = None,
    seed: int = 0,
    every: int | None = None,
    climatology: Source | None = None,
) -> ForecastScores:
    """Forecasts every trajectory of `source` from frame `start`, by default for up to 20 steps.

    Args:
        members: Also score an ensemble of this size.
        every: Start again after each this many frames, as long as the trajectories allow.
        climatology: On a latitude-longitude grid, the data whose mean at each point is that
            baseline. By default it is `source` itself, which flatters the baseline.
    """
    if (members is not None and members < 2) or (every is not None and every < 1):
        raise UsageError("Scoring needs --members of 2 or more, and --every of 1 or more.")
    first = Forecast(forecaster, source, 1, start)
    available = _frames_after(source, first.starts)
    if available < (steps or 1):
        raise UsageError(
            f"Only {available} evenly spaced frames follow the start, too few to score "
            f"{steps or 1} steps. Give longer trajectories, fewer --steps, or an earlier --start."
        )
    steps = min(available, DEFAULT_STEPS) if steps is None else steps
    grid = first.trained.description.grid
    areas = grid.cell_areas()
    if climatology and areas is None:
        raise UsageError("--climatology applies only to latitude-longitude grids. Leave it out.")
    normals = None if areas is None else _mean_fields(first, climatology or source)
    scores = ForecastScores(0, [Averages() for _ in range(steps)], members, areas is not None)
    scores.x_first = grid.axes[0].direction == "x"
    for delay in range(0, available - steps + 1, every) if every else [0]:
        begin = (first.starts[0] if start is None else start) + delay
        plan = Forecast(forecaster, source, steps, begin)
        plan.codec, plan.unfamiliar = first.codec, first.unfamiliar
        sampled = members and Forecast(forecaster, source, steps, begin, members, seed + delay)
        for trajectory in progress("Scoring", len(plan.starts), range(len(plan.starts))):
            _score(scores, plan, sampled or None, trajectory, normals)
    scores.negative_points = first.negative_points()
    first.warn()
    return scores


def _frames_after(source: Source, starts: list[int]) -> int:
    known = source.description
    ends = (
        min(e for e in (*known.breaks(i), known.lengths[i]) if e > s) for i, s in enumerate(starts)
    )
    return min(end - 1 - start for end, start in zip(ends, starts, strict=True))


def _mean_fields(plan: Forecast, source: Source) -> dict[str, np.ndarray]:
    predicted = plan.trained.description.only([channel.name for channel in plan.predicted])
    names, orientation = predicted.align(source.description, "The climatology")
    means = {}
    for ours, theirs in zip(predicted.channel_names, names, strict=True):
        total, seen = np.zeros((2, *source.description.grid.size))
        for place in source.frames():
            values = source.field(*place, theirs)
            total, seen = total + np.nan_to_num(values), seen + ~np.isnan(values)
        means[ours] = orientation.apply(total / np.where(seen, seen, np.nan))
    return means


def _score(
    scores: ForecastScores,
    plan: Forecast,
    sampled: Forecast | None,
    trajectory: int,
    normals: dict[str, np.ndarray] | None,
) -> None:
    first, trained = plan.starts[trajectory], plan.source_of(trajectory).description
    floor, areas = ChannelCodec(plan.codec.tokenizer, trained), trained.grid.cell_areas()
    weights = 1.0 if areas is None else areas
    last_seen = {c.name: plan.truth(trajectory, first, c.name) for c in plan.predicted}
    pictured = {1, 4, 14, plan.steps} if not scores.trajectories else set()
    ensembles = sampled.frames(trajectory) if sampled else repeat(None)
    for step, frame, ensemble in zip(count(1), plan.frames(trajectory), ensembles):
        for number, channel in enumerate(plan.predicted):
            name, truth = channel.name, plan.truth(trajectory, first + step, channel.name)
            estimates = {"forecast": frame(channel)[0], "persistence": last_seen[name]}
            estimates["tokenizer"] = floor.round_trip(channel, truth)[1]
            # A hole at the start has no forecast, so no method is scored there.
            truth = np.where(np.isnan(last_seen[name]), np.nan, truth)
            own = {m: pointwise_errors(truth, estimates[m], 1.0)["relative_l1"] for m in METHODS}
            if normals:
                estimates["climatology"] = normals[name]
                for method in WEATHER_METHODS:
                    squares = np.square(estimates[method] - truth, dtype=float)
                    own[f"{method} mse"] = weighted_mean(squares, weights)
            if ensemble:
                own |= ensemble_scores(truth, ensemble(channel), weights)
                size = weighted_mean(abs(truth), weights)
                own["relative_crps"] = 100 * own["crps"] / size if size else np.nan
            scores.steps[step - 1].add(name, own)
            if step in pictured and number < PICTURED_CHANNELS:
                scores.pictures.setdefault(name, {})[step] = truth, estimates["forecast"]
    scores.trajectories += 1
