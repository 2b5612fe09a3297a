"""Scores a surrogate's predicted frames, beside persistence and the tokenizer's own error."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phaedra_data import Source
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.progress import progress
from phaedra_stack.channels import ChannelCodec
from phaedra_stack.errors import UsageError
from phaedra_stack.forecaster import Forecaster

METHODS = ("forecast", "persistence", "tokenizer")
DEFAULT_STEPS = 20
PICTURED_CHANNELS = 4


@dataclass
class ForecastScores:
    """`steps[i]` holds each method's relative L1 after `i + 1` steps.

    `pictures` has the first trajectory's (truth, forecast) at a few steps, by channel and step.
    """

    trajectories: int
    steps: list[Averages]
    pictures: dict[str, dict[int, tuple[np.ndarray, np.ndarray]]] = field(default_factory=dict)
    negative_points: dict[str, int] = field(default_factory=dict)
    x_first: bool = False

    def curves(self, channel: str | None = None) -> dict[str, list[float | None]]:
        """Each method's error at each step, for one channel or as the mean of all."""
        scores = [
            step.overall() if channel is None else step.by_channel()[channel] for step in self.steps
        ]
        return {method: [score[method] for score in scores] for method in METHODS}

    def to_json(self) -> dict[str, Any]:
        return {
            "trajectories": self.trajectories,
            "relative_l1": self.curves(),
            "variables": {name: {"relative_l1": self.curves(name)} for name in self.steps[0].sums},
            "negative_points": self.negative_points,
        }


def evaluate_forecasts(
    forecaster: Forecaster, source: Source, steps: int | None = None, start: int | None = None
) -> ForecastScores:
    """Forecasts every trajectory of `source` from frame `start`, by default for up to 20 steps."""
    description, starts = source.description, forecaster.plan(source, 1, start).starts
    available = min(
        min(end for end in (*description.breaks(i), description.lengths[i]) if end > first)
        - 1
        - first
        for i, first in enumerate(starts)
    )
    if available < (steps or 1):
        raise UsageError(
            f"Only {available} evenly spaced frames follow the start, too few to score "
            f"{steps or 1} steps. Give longer trajectories, fewer --steps, or an earlier --start."
        )
    plan = forecaster.plan(source, min(available, DEFAULT_STEPS) if steps is None else steps, start)
    scores = ForecastScores(len(starts), [Averages() for _ in range(plan.steps)])
    scores.x_first = forecaster.description.grid.axes[0].direction == "x"
    pictured = {1, min(4, plan.steps), min(14, plan.steps), plan.steps}
    floor = ChannelCodec(forecaster.tokenizer, forecaster.description)
    for trajectory, first in enumerate(progress("Scoring", len(starts), starts, unit="trajectory")):
        last_seen = {c.name: plan.truth(trajectory, first, c.name) for c in plan.predicted}
        for step, frame in enumerate(plan.frames(trajectory), 1):
            for number, channel in enumerate(plan.predicted):
                name, truth = channel.name, plan.truth(trajectory, first + step, channel.name)
                estimates = frame[name], last_seen[name], floor.round_trip(channel, truth)[1]
                # A hole at the start has no forecast, so no method is scored there.
                truth = np.where(np.isnan(last_seen[name]), np.nan, truth)
                errors = (
                    pointwise_errors(truth, estimate, 1.0)["relative_l1"] for estimate in estimates
                )
                scores.steps[step - 1].add(name, dict(zip(METHODS, errors, strict=True)))
                if trajectory == 0 and step in pictured and number < PICTURED_CHANNELS:
                    scores.pictures.setdefault(name, {})[step] = truth, frame[name]
    scores.negative_points = plan.negative_points()
    plan.warn()
    return scores
