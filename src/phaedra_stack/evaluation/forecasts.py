"""Scores a surrogate's predicted frames, beside persistence, climatology and the tokenizer."""

from dataclasses import dataclass
from itertools import repeat

import numpy as np

from phaedra_data import Source
from phaedra_data.core.progress import progress
from phaedra_stack.errors import UsageError
from phaedra_stack.evaluation.baselines import Baselines
from phaedra_stack.evaluation.bits import FRAMES_COUNTED, bits_a_token
from phaedra_stack.evaluation.comparison import MODEL, OTHER, PERSISTENCE, Comparison
from phaedra_stack.evaluation.held_out import TrainedFrames
from phaedra_stack.evaluation.intermittency import event_thresholds
from phaedra_stack.evaluation.own_points import OwnPoints
from phaedra_stack.evaluation.scores import ForecastScores
from phaedra_stack.evaluation.starts import choose_starts, only_trajectories
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.forecasting.regridded import on_models_grid
from phaedra_stack.stores.channels import ChannelCodec
from phaedra_stack.surrogate.sampling import Sampling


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
    split: str | None = None,
    temperature: float = 1.0,
    top_p: float = 1.0,
) -> ForecastScores:
    """Forecasts every trajectory of `source` from frame `start`, by default for up to 20 steps.

    No frame that a model was trained on is scored. Without `start`, a trajectory's forecast starts
    as early as that allows.

    Args:
        members: Also score an ensemble of this size.
        every: Start again after each this many frames, as long as the trajectories allow.
        climatology: The data whose means are baselines, in place of the model's training data.
        against: Another model of the same data, which is scored beside it from the same frames.
        split: "all" also scores the frames that a model was trained on.
    """
    check_members(members)
    Sampling(temperature, top_p).check_use(members, forecaster.drafts)
    for name, value in (("every", every), ("steps", steps)):
        if value is not None and value < 1:
            raise UsageError(f"${name} is {value}. Give a whole number from 1.", **{name: ...})
    source, fixed = on_models_grid(forecaster, source), start is not None
    if against and not fixed:
        start = max(Forecast(one, source, 1).starts[0] for one in (forecaster, against))
    first = Forecast(forecaster, source, 1, start)
    rival = Forecast(against, source, 1, start) if against else None
    plans = [first, rival] if rival else [first]
    trained_on = TrainedFrames(plans, split)
    context = max(plan.trained.context for plan in plans)
    context = min(context, min(first.starts) + 1)
    steps, batches = choose_starts(first, context, trained_on, steps, fixed, every)
    trained = first.trained.description
    scores = ForecastScores(range(1, steps + 1), trained, source.description, members=members)
    places = [(i, b.start + step) for b in batches for i in b.trajectories for step in scores.steps]
    scores.thresholds = event_thresholds(first, places)
    predicted = trained.only([channel.name for channel in first.predicted])
    scorer = _Scorer(scores, Baselines(forecaster, predicted, source, climatology))
    bits: list[float] = []
    with progress("Scoring", sum(len(batch.trajectories) for batch in batches)) as bar:
        for batch in batches:
            chosen, begin = only_trajectories(source, batch.trajectories), batch.start
            plan = _again(first, chosen, steps, begin, state)
            sampled = members and Forecast(
                forecaster,
                chosen,
                steps,
                begin,
                members,
                seed + batch.delay,
                state,
                None,
                temperature,
                top_p,
            )
            if sampled:
                sampled.alarms = first.alarms
            other = rival and _comparable(_again(rival, chosen, steps, begin, state), plan)
            for trajectory, number in enumerate(batch.trajectories):
                scores.starts.append((number, begin))
                scorer.score(plan, sampled or None, other, trajectory)
                if len(bits) < FRAMES_COUNTED:
                    bits += bits_a_token(plan, trajectory)
                bar.update()
    scores.negative_points = first.negative_points()
    scores.basis = trained_on.summary() | {"climatology_frames": scorer.baselines.frame_count}
    scores.basis |= {"bits_per_token": float(np.mean(bits))} if bits else {}
    trained_on.warn()
    first.warn()
    if rival:
        rival.warn("Of the other model: ")
    scorer.baselines.warn()
    return scores


def check_members(members: int | None) -> None:
    if members is not None and members < 2:
        raise UsageError("An ensemble's scores need $members or more.", members=2)


def _again(first: Forecast, source: Source, steps: int, start: int, state: str | None) -> Forecast:
    """The same model's forecast from another frame. `first` gathers what it has to warn of."""
    plan = Forecast(first.forecaster, source, steps, start, state=state)
    plan.alarms = first.alarms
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


@dataclass
class _Scorer:
    scores: ForecastScores
    baselines: Baselines

    def score(
        self, plan: Forecast, sampled: Forecast | None, other: Forecast | None, trajectory: int
    ) -> None:
        """Scores one trajectory of the plan, which is the last of the scores' `starts`."""
        (number, first), trained = self.scores.starts[-1], plan.source_of(trajectory)
        codec, grid = (
            ChannelCodec(plan.forecaster.tokenizer, trained.description),
            trained.description.grid,
        )
        [last_seen] = plan.read(trajectory, [first], plan.predicted)
        frames = plan.frames(trajectory)
        ensembles = sampled.frames(trajectory) if sampled else repeat(None)
        others = other.frames(trajectory) if other else repeat(None)
        for step, ensemble, rival in zip(self.scores.steps, ensembles, others, strict=False):
            with self.scores.timing():
                frame = next(frames)
            [truth] = plan.read(trajectory, [first + step], plan.predicted)
            restored = codec.round_trip_frames(truth, plan.predicted)[1]
            for c, channel in enumerate(plan.predicted):
                estimates = {MODEL: frame(channel)[0], PERSISTENCE: last_seen[c]}
                estimates["tokenizer"] = restored[c]
                estimates |= {OTHER: rival(channel)[0]} if rival else {}
                estimates |= self.baselines.estimates(
                    trained, channel.name, (number, first + step), (first, last_seen[c])
                )
                # A hole at the start has no forecast, so no method is scored there.
                scored, members = ~np.isnan(last_seen[c]), ensemble and ensemble(channel)
                own = OwnPoints.of(plan, channel.name, trajectory, first + step, first)
                comparison = Comparison(grid, truth[c], estimates, scored, members, own=own)
                self.scores.add(step, channel.name, comparison)
