"""Scores a surrogate's predicted frames, beside persistence, climatology and the tokenizer."""

import warnings
from dataclasses import dataclass
from itertools import count, repeat

import numpy as np

from phaedra_data import DataWarning, Source
from phaedra_data.core.progress import progress
from phaedra_stack.errors import UsageError
from phaedra_stack.evaluation.climatology import Climatology, is_dated
from phaedra_stack.evaluation.comparison import MODEL, OTHER, PERSISTENCE, SEASONAL, Comparison
from phaedra_stack.evaluation.scores import ForecastScores
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.stores.channels import ChannelCodec

DEFAULT_STEPS = 20


def evaluate_forecasts(
    forecaster: Forecaster,
    source: Source,
    steps: int | None = None,
    start: int | None = None,
    members: int | None = None,
    seed: int = 0,
    every: int | None = None,
    climatology: Source | None = None,
    state: str | None = None,
    against: Forecaster | None = None,
) -> ForecastScores:
    """Forecasts every trajectory of `source` from frame `start`, by default for up to 20 steps.

    Args:
        members: Also score an ensemble of this size.
        every: Start again after each this many frames, as long as the trajectories allow.
        climatology: The data whose means are baselines. For dated series and latitude-longitude
            grids it is `source` by default, which flatters those baselines.
        against: Another model of the same data, which is scored beside it from the same frames.
    """
    check_members(members)
    for name, value in (("every", every), ("steps", steps)):
        if value is not None and value < 1:
            raise UsageError(f"${name} is {value}. Give a whole number from 1.", **{name: ...})
    if against and start is None:
        start = max(Forecast(one, source, 1).starts[0] for one in (forecaster, against))
    first = Forecast(forecaster, source, 1, start)
    rival = Forecast(against, source, 1, start) if against else None
    available = _frames_after(first)
    if available < (steps or 1):
        raise UsageError(
            f"Only {available} evenly spaced frames follow the start, too few to score "
            f"{steps or 1} steps. Give longer trajectories, fewer $steps, or an earlier $start.",
            steps=...,
            start=...,
        )
    steps = steps or min(available, DEFAULT_STEPS)
    trained = first.trained.description
    scorer = _Scorer(ForecastScores(range(1, steps + 1), trained, members=members), source)
    if climatology or is_dated(source.description) or trained.grid.cell_areas() is not None:
        predicted = trained.only([channel.name for channel in first.predicted])
        scorer.climatology = Climatology(climatology or source, predicted)
        scorer.of_scored_data = climatology in (None, source)
    for delay in range(0, available - steps + 1, every) if every else [0]:
        begin = (first.starts[0] if start is None else start) + delay
        plan = _again(first, steps, begin, state)
        sampled = members and Forecast(
            forecaster, source, steps, begin, members, seed + delay, state
        )
        if sampled:
            sampled.alarms = first.alarms
        other = _comparable(_again(rival, steps, begin, state), plan) if rival else None
        for trajectory in progress("Scoring", len(plan.starts), range(len(plan.starts))):
            scorer.score(plan, sampled or None, other, trajectory)
    scorer.scores.negative_points = first.negative_points()
    first.warn()
    if rival:
        rival.warn("Of the other model: ")
    if climatology and scorer.unmatched_dates:
        message = (
            "The climatology has no data for the season or hour of some scored frames, so the "
            "seasonal scores leave those out. Give $climatology dated files that cover them."
        )
        warnings.warn(DataWarning(message, climatology=...), stacklevel=2)
    return scorer.scores


def check_members(members: int | None) -> None:
    if members is not None and members < 2:
        raise UsageError("An ensemble's scores need $members or more.", members=2)


def _again(first: Forecast, steps: int, start: int, state: str | None) -> Forecast:
    """The same model's forecast from another frame. `first` gathers what it has to warn of."""
    plan = Forecast(first.forecaster, first.source, steps, start, state=state)
    plan.codec, plan.alarms = first.codec, first.alarms
    return plan


def _comparable(other: Forecast, plan: Forecast) -> Forecast:
    def predicts(one: Forecast) -> tuple[object, ...]:
        units = one.source.description.units
        names = {c.name: units(one.input_names[c.name]) for c in one.predicted}
        return names, one.match.orientation, one.future.times(0).tolist()

    if predicts(other) != predicts(plan):
        raise UsageError(
            "The two models differ in the variables, units, axes or times that they predict. "
            "Score each by itself, without $against.",
            against=...,
        )
    return other


def _frames_after(plan: Forecast) -> int:
    known, starts = plan.source.description, plan.starts
    ends = (
        min(e for e in (*plan.gaps(i), known.lengths[i]) if e > s) for i, s in enumerate(starts)
    )
    return min(end - 1 - start for end, start in zip(ends, starts, strict=True))


@dataclass
class _Scorer:
    scores: ForecastScores
    source: Source
    climatology: Climatology | None = None
    of_scored_data: bool = False
    unmatched_dates: bool = False

    def score(
        self, plan: Forecast, sampled: Forecast | None, other: Forecast | None, trajectory: int
    ) -> None:
        first, trained = plan.starts[trajectory], plan.source_of(trajectory).description
        codec = ChannelCodec(plan.codec.tokenizer, trained)
        [last_seen] = plan.read(trajectory, [first], plan.predicted)
        ensembles = sampled.frames(trajectory) if sampled else repeat(None)
        others = other.frames(trajectory) if other else repeat(None)
        self.scores.starts.append((trajectory, first))
        for step, frame, ensemble, rival in zip(
            count(1), plan.frames(trajectory), ensembles, others
        ):
            [truth] = plan.read(trajectory, [first + step], plan.predicted)
            restored = codec.round_trip_frames(truth, plan.predicted)[1]
            for c, channel in enumerate(plan.predicted):
                estimates = {MODEL: frame(channel)[0], PERSISTENCE: last_seen[c]}
                estimates["tokenizer"] = restored[c]
                estimates |= {OTHER: rival(channel)[0]} if rival else {}
                estimates |= self._normals(channel.name, (trajectory, first + step), truth[c])
                # A hole at the start has no forecast, so no method is scored there.
                scored, members = ~np.isnan(last_seen[c]), ensemble and ensemble(channel)
                comparison = Comparison(trained.grid, truth[c], estimates, scored, members)
                self.scores.add(step, channel.name, comparison)

    def _normals(
        self, name: str, place: tuple[int, int], truth: np.ndarray
    ) -> dict[str, np.ndarray]:
        if self.climatology is None:
            return {}
        normals, known = {"climatology": self.climatology.mean(name)}, self.source.description
        if is_dated(known):
            left_out = truth if self.of_scored_data else None
            normals[SEASONAL] = self.climatology.seasonal(name, known, place, left_out)
            self.unmatched_dates |= bool(np.isnan(normals[SEASONAL]).all())
        return normals
