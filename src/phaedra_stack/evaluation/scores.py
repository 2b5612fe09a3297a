"""A surrogate's scores: gathered field by field, and given as curves, JSON or xarray."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data import Description
from phaedra_data.metrics.events import critical_success_index, fractions_skill_score
from phaedra_stack.evaluation.comparison import MODEL, Comparison, Key
from phaedra_stack.evaluation.intermittency import windows_of
from phaedra_stack.evaluation.notes import SHOWN_WINDOW
from phaedra_stack.evaluation.samples import Sample, time_label

PICTURED_CHANNELS = 4
# The scores that have no units, and so can be averaged over the variables.
UNITLESS = ("vrmse", "relative_l1", "relative_l2", "anomaly_correlation")
IN_UNITS = ("rmse", "mae", "bias", "mean_drift", "spectra")
# The scores of intermittent variables, with their axes after the step.
OF_EVENTS = {"csi": ("event",), "fss": ("event", "window")}
OF_EACH_FORECAST = ("vrmse", "rmse", "bias")
_LAST_AXIS = {"spectra": "wavenumber", "rank_histogram": "rank"}

Curves = dict[str, list[Any]]


class _RunningMean:
    """Of one score at each step, without the forecasts for which it is undefined."""

    def __init__(self, steps: int, shape: tuple[int, ...]) -> None:
        self.totals, self.counts = np.zeros((2, steps, *shape))

    def add(self, step: int, value: float | np.ndarray) -> None:
        if not np.isnan(value).any():
            self.totals[step - 1] += value
            self.counts[step - 1] += 1

    def mean(self) -> np.ndarray:
        return self.totals / np.where(self.counts, self.counts, np.nan)


@dataclass
class ForecastScores:
    """The scores of each variable at each of the `steps`. A map or a fill has one step.

    Attributes:
        description: That of the model's training data, whose units the scores are in.
        scored: That of the input.
        starts: Each forecast's trajectory, and the last frame that the model saw of it.
        pictures: The fields of the first forecast, for a few variables.
        thresholds: The values at which each intermittent variable's events are scored.
        basis: Which frames were scored (`split`, `frames_left_out`), and how many frames are behind
            the climatology (`climatology_frames`).
        seconds: The time that the model took, without its members and without the scoring.
    """

    steps: range
    description: Description = field(repr=False)
    scored: Description = field(repr=False)
    task: str = "forecast"
    members: int | None = None
    starts: list[tuple[int, int]] = field(default_factory=list)
    pictures: dict[str, Sample] = field(default_factory=dict, repr=False)
    thresholds: dict[str, list[float]] = field(default_factory=dict)
    negative_points: dict[str, int] = field(default_factory=dict)
    basis: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    _means: dict[str, dict[Key, _RunningMean]] = field(default_factory=dict, repr=False)
    _each: dict[str, list[list[float]]] = field(
        default_factory=lambda: defaultdict(list), repr=False
    )

    @property
    def trajectories(self) -> int:
        """The number of forecasts."""
        return len(self.starts)

    @property
    def on_sphere(self) -> bool:
        listed = self.scored.regridding and self.scored.returns_to_own_points
        on_mesh = listed and self.scored.regridding and self.scored.regridding.meshes
        return self.description.grid.cell_areas() is not None and not on_mesh

    @property
    def channels(self) -> list[str]:
        return list(self._means)

    @property
    def summary(self) -> dict[str, Any]:
        """What holds for all the scores: the task, the `basis` and the model's speed."""
        speed = self.trajectories * len(self.steps) / self.seconds
        return {"task": self.task, **self.basis, "frames_per_second": speed}

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = perf_counter()
        yield
        self.seconds += perf_counter() - began

    def units(self, channel: str) -> str:
        return self.description.units(channel) or ""

    def add(self, step: int, channel: str, comparison: Comparison) -> None:
        """Counts one field of the forecast that was last added to `starts`."""
        comparison = replace(comparison, thresholds=self.thresholds.get(channel, ()))
        found, means = comparison.scores(), self._means.setdefault(channel, {})
        for key, value in found.items():
            if key not in means:
                means[key] = _RunningMean(len(self.steps), np.shape(value))
            means[key].add(step, value)
        vrmse, mse, bias = (float(found[name, MODEL]) for name in ("vrmse", "mse", "bias"))
        self._each[channel].append([vrmse, mse**0.5, bias])
        if self.trajectories == 1 and channel in self.channels[:PICTURED_CHANNELS]:
            if channel not in self.pictures:
                self.pictures[channel] = Sample.of(self.description, channel, self.steps)
            [(trajectory, start)], ahead = self.starts, step * (self.task == "forecast")
            time = time_label(self.scored, trajectory, start + ahead)
            self.pictures[channel].add(step, time, comparison, self.task == "fill")

    def by_method(self, score: str, channel: str | None = None) -> dict[str, np.ndarray]:
        """Each method's score at each step, of one variable or as the mean of all."""
        if channel is None:
            each = [self.by_method(score, name) for name in self.channels]
            return {method: _defined_mean([one[method] for one in each]) for method in each[0]}
        if score == "rmse":
            return {method: np.sqrt(s) for method, s in self.by_method("mse", channel).items()}
        if score == "spread_to_error":
            spread, error = (self.by_method(s, channel) for s in ("variance", "squared_error"))
            return {m: np.sqrt(spread[m] / np.where(e, e, np.nan)) for m, e in error.items()}
        if score in OF_EVENTS:
            sums = self.by_method("event_sums", channel).items()
            if score == "csi":
                return {method: critical_success_index(one[:, :, 0]) for method, one in sums}
            return {method: fractions_skill_score(one) for method, one in sums}
        means = self._means[channel].items()
        return {method: running.mean() for (name, method), running in means if name == score}

    def of_each_forecast(self, channel: str) -> dict[str, np.ndarray]:
        """The model's scores, [forecast, step]."""
        table = np.reshape(self._each[channel], (self.trajectories, len(self.steps), -1))
        return dict(zip(OF_EACH_FORECAST, np.moveaxis(table, -1, 0), strict=True))

    def curves(self, channel: str | None = None) -> Curves:
        """The relative L1 at each step, of the model and the next two methods."""
        return _as_lists(dict(list(self.by_method("relative_l1", channel).items())[:3]))

    def rmse(self, channel: str) -> Curves:
        """In the variable's units, and area-weighted on a latitude-longitude grid."""
        return _as_lists(self.by_method("rmse", channel))

    def ensemble(self, channel: str | None = None) -> Curves:
        """CRPS in percent of the truth's mean size, as relative L1 is, and spread over error."""
        names = ("relative_crps", "spread_to_error", *(["crps"] if channel else []))
        return _as_lists({name: self.by_method(name, channel)[MODEL] for name in names})

    def events(self, channel: str) -> dict[str, dict[str, np.ndarray]]:
        """By their titles, the CSI at each threshold, and the FSS there in one wide window."""
        windows, found = [w for w in windows_of(self.description.grid) if w <= SHOWN_WINDOW], {}
        csi, fss = (self.by_method(score, channel).items() for score in OF_EVENTS)
        for i, level in enumerate(self.thresholds.get(channel, ())):
            event = f"≥ {level:g} {self.units(channel)}".strip()
            found[f"CSI, {event}"] = {method: one[:, i] for method, one in csi}
            wide = {method: one[:, i, len(windows) - 1] for method, one in fss}
            found[f"FSS in {windows[-1]} points, {event}"] = wide
        return dict(sorted(found.items(), key=lambda pair: pair[0][0]))

    def to_json(self) -> dict[str, Any]:
        variables = {
            name: self._record(name) | {"each_trajectory": _as_lists(self.of_each_forecast(name))}
            for name in self.channels
        }
        return {
            **self.summary,
            "trajectories": self.trajectories,
            **self._record(None),
            "variables": variables,
            "starts": [{"trajectory": number, "frame": frame} for number, frame in self.starts],
            "negative_points": self.negative_points,
        }

    def _record(self, channel: str | None) -> dict[str, Any]:
        names = (*UNITLESS, *IN_UNITS, *OF_EVENTS) if channel else UNITLESS
        record: dict[str, Any] = {
            name: _as_lists(found) for name in names if (found := self.by_method(name, channel))
        }
        if channel:
            record["units"] = self.units(channel)
        if channel in self.thresholds:
            record["thresholds"] = self.thresholds[channel]
            record["windows"] = windows_of(self.description.grid)
        if self.members:
            ranks = self.by_method("rank_histogram", channel)[MODEL]
            record |= self.ensemble(channel) | _as_lists({"rank_histogram": ranks})
        return record

    def to_xarray(self) -> xr.Dataset:
        """The model's scores go by their names, and the others' as `<method>_<score>`."""
        of_ensemble = ("crps", "relative_crps", "spread_to_error", "rank_histogram")
        arrays: dict[str, Any] = {}
        for score in (*UNITLESS, *IN_UNITS, *of_ensemble):
            each = [self.by_method(score, channel) for channel in self.channels]
            dims = ("variable", "step", *([_LAST_AXIS[score]] if score in _LAST_AXIS else []))
            for method in each[0]:
                name = score if method == MODEL else f"{method}_{score}"
                arrays[name] = dims, [one[method] for one in each]
        for score in OF_EACH_FORECAST:
            values = [self.of_each_forecast(channel)[score] for channel in self.channels]
            arrays[f"trajectory_{score}"] = ("variable", "forecast", "step"), values
        numbers, frames = np.transpose(self.starts)
        coordinates = {"variable": self.channels, "step": list(self.steps)}
        labels = {"trajectory": ("forecast", numbers), "start": ("forecast", frames)}
        units = {"units": ("variable", [self.units(name) for name in self.channels])}
        attrs = {**self.summary, "area_weighted": int(self.on_sphere)}
        scores = xr.Dataset(arrays, {**coordinates, **labels, **units}, attrs)
        counted = {
            dim: range(scores.sizes[dim]) for dim in _LAST_AXIS.values() if dim in scores.dims
        }
        scores = scores.assign_coords(counted).merge(self._of_events(), join="left")
        return scores if self.task == "forecast" else scores.squeeze("step", drop=True)

    def _of_events(self) -> xr.Dataset:
        """The CSI and the FSS of the intermittent variables, each at its own thresholds."""
        each = []
        for channel, levels in self.thresholds.items():
            arrays: dict[str, Any] = {"threshold": ("event", levels)}
            for score, dims in OF_EVENTS.items():
                for method, values in self.by_method(score, channel).items():
                    name = score if method == MODEL else f"{method}_{score}"
                    arrays[name] = ("step", *dims), values
            labels = {"event": range(len(levels)), "window": windows_of(self.description.grid)}
            each.append(xr.Dataset(arrays, labels).expand_dims(variable=[channel]))
        return xr.concat(each, "variable", join="outer") if each else xr.Dataset()


def _defined_mean(arrays: list[np.ndarray]) -> np.ndarray:
    counts = (~np.isnan(arrays)).sum(0)
    return np.nansum(arrays, 0) / np.where(counts, counts, np.nan)


def _as_lists(arrays: dict[str, np.ndarray]) -> Curves:
    """With None for NaN and infinity, which JSON lacks."""
    return {
        name: np.where(np.isfinite(array), array, np.array(None)).tolist()
        for name, array in arrays.items()
    }
