"""Scores a map against the true fields, and a fill on points that are hidden from it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from phaedra_data import Source
from phaedra_data.core.names import listing
from phaedra_data.core.progress import progress
from phaedra_stack.errors import UsageError
from phaedra_stack.evaluation.baselines import Baselines
from phaedra_stack.evaluation.comparison import MODEL, Comparison
from phaedra_stack.evaluation.forecasts import check_members
from phaedra_stack.evaluation.held_out import TrainedFrames, nothing_held_out
from phaedra_stack.evaluation.intermittency import event_thresholds
from phaedra_stack.evaluation.interpolation import interpolations
from phaedra_stack.evaluation.own_points import OwnPoints
from phaedra_stack.evaluation.scores import ForecastScores
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.forecasting.prediction import Prediction
from phaedra_stack.forecasting.regridded import on_models_grid
from phaedra_stack.tasks.holes import random_holes


def evaluate_predictions(
    forecaster: Forecaster,
    source: Source,
    members: int | None = None,
    seed: int = 0,
    climatology: Source | None = None,
    split: str | None = None,
) -> ForecastScores:
    """Predicts the frames of `source` that the model was not trained on. It must have the truth.

    Args:
        members: Also score an ensemble of this size.
        climatology: The data whose means are baselines, in place of the model's training data.
        split: "all" also scores the frames that the model was trained on.
    """
    check_members(members)
    source = on_models_grid(forecaster, source)
    whole = Prediction(forecaster, source)
    names, trained = [channel.name for channel in whole.predicted], whole.trained.description
    if lacking := [name for name in names if name not in whole.input_names]:
        raise UsageError(
            f"The input has no true {listing(lacking)} to score against. Add that, match the "
            "names with $rename, or use predict.",
            rename=...,
        )
    fills = whole.task.reads_predicted
    posed = with_hidden_points(source, [whole.input_names[n] for n in names]) if fills else source
    plan = Prediction(forecaster, posed)
    sampled = Prediction(forecaster, posed, members, seed) if members else None
    if sampled:
        sampled.alarms = plan.alarms
    trained_on = TrainedFrames([whole], split)
    places = _held_out(trained_on, len(source.description.lengths))
    baselines = Baselines(forecaster, trained.only(names), source, climatology)
    scores = ForecastScores(range(1, 2), trained, source.description, forecaster.task, members)
    scores.thresholds = event_thresholds(whole, places)
    for trajectory, number in progress("Scoring", len(places), places, unit="frame"):
        place = trajectory, number
        with scores.timing():
            frame = plan.frame(*place)
        ensemble = sampled and sampled.frame(*place)
        scores.starts.append(place)
        for channel in plan.predicted:
            truth, predicted = whole.truth(*place, channel.name), frame(channel)[0]
            estimates = {MODEL: predicted} | baselines.estimates(plan.trained, channel.name, place)
            scored = ~np.isnan(predicted)
            if fills:
                seen = plan.truth(*place, channel.name)
                estimates |= interpolations(seen, trained.grid.periodic)
                scored &= np.isnan(seen)
            drawn = ensemble(channel) if ensemble else None
            # A fill's holes are made on the grid, so it is scored there.
            own = None if fills else OwnPoints.of(whole, channel.name, *place)
            comparison = Comparison(trained.grid, truth, estimates, scored, drawn, own=own)
            scores.add(1, channel.name, comparison)
    scores.negative_points = plan.negative_points()
    scores.basis = trained_on.summary() | {"climatology_frames": baselines.frame_count}
    trained_on.warn()
    whole.alarms = plan.alarms
    whole.warn()
    baselines.warn()
    return scores


def _held_out(trained_on: TrainedFrames, trajectories: int) -> list[tuple[int, int]]:
    places = [
        (trajectory, int(frame))
        for trajectory in progress("Checking", trajectories, range(trajectories))
        for frame in np.flatnonzero(~trained_on.of(trajectory))
    ]
    if not places:
        raise nothing_held_out()
    return places


def with_hidden_points(source: Source, names: Collection[str]) -> Source:
    """Each frame gets holes of its own, which are the same in all the channels `names`."""

    def read(trajectory: int, frame: int, name: str) -> np.ndarray:
        field = source.field(trajectory, frame, name)
        if name in names:
            field[random_holes(field.shape, np.random.default_rng([trajectory, frame]))] = np.nan
        return field

    return replace(source, description=replace(source.description, regridding=None), reader=read)
