"""What a prediction did that its user should hear of, gathered until it is over."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from phaedra_data import DataWarning
from phaedra_stack.surrogate.source import TrainedSource

# Of the training range's width. A value further than this beyond it is far outside.
FAR = 0.5
# In deviations: what stands for the training range of a model that kept none.
_ASSUMED_REACH = 5.0
_NEVER_NEGATIVE = re.compile(r"(?:.*/)?(?:rho|density)(?:[/@].*)?", re.IGNORECASE)


def training_ranges(source: TrainedSource, context: np.ndarray) -> np.ndarray:
    """Each predicted channel's, [predicted, 2]. `context` is [runs, K, C, *grid]."""
    mean, std = (moment[source.predicted].reshape(-1, 1) for moment in source.moments)
    if source.extremes:
        return mean + std * np.array(source.extremes)
    seen = np.nan_to_num(source.standardised(context).numpy())[:, :, source.predicted]
    reach = abs(np.moveaxis(seen, 2, 0)).reshape(len(mean), -1).max(1)
    return mean + std * np.maximum(reach, _ASSUMED_REACH)[:, None] * [-1, 1]


@dataclass
class Alarms:
    """Gathers cases by channel.

    Attributes:
        unfamiliar: The trajectories that were like none of the model's sources.
        outside: The first step at which a channel was far outside its training range.
        negative: How many points of a density were below zero.
        empty: The channels of which a frame had no value to fill the rest from.
    """

    unfamiliar: set[int] = field(default_factory=set)
    outside: dict[str, tuple[int, str]] = field(default_factory=dict)
    negative: Counter[str] = field(default_factory=Counter)
    empty: set[str] = field(default_factory=set)

    def check(self, name: str, step: int, members: np.ndarray, low: float, high: float) -> None:
        """Holds one channel's [runs, members, *grid] against its training range."""
        least, most = (extreme.reduce(members, None) for extreme in (np.fmin, np.fmax))
        if _NEVER_NEGATIVE.fullmatch(name):
            self.negative[name] += int((members < 0).sum()) if least < 0 else 0
        if max(low - least, most - high) > FAR * (high - low):
            where = f"At step {step}, " if step else ""
            worst = least if low - least > most - high else most
            message = (
                f"{where}{'a member of ' * (members.shape[1] > 1)}{name} reaches {worst:.4g}, far "
                f"outside its training range of {low:.4g} to {high:.4g}. Do not trust it."
            )
            self.outside[name] = min((step, message), self.outside.get(name, (step, message)))

    def warn(self, unknown: bool, prefix: str = "") -> None:
        alarms = [DataWarning(message) for _, message in sorted(self.outside.values())]
        for name, points in (+self.negative).items():
            message = (
                f"{name} was forecast negative at {points:,} points. Variables declared with "
                "$non_negative are set to 0 there."
            )
            alarms.append(DataWarning(message, non_negative=...))
        for name in sorted(self.empty):
            alarms.append(DataWarning(f"A frame of {name} has no value at all, and stays empty."))
        if self.unfamiliar:
            message = (
                f"Trajectory {min(self.unfamiliar)} is unlike the model's training data, so its "
                "statistics were taken from its context frames. Fine-tune with train-ar $from_."
            )
            alarms.append(DataWarning(message, from_=...))
        if unknown:
            message = (
                "The model was not trained on these variables, grid and time step, so it read "
                "their dynamics from the context frames. For more than a few steps, fine-tune it "
                "with train-ar $from_."
            )
            alarms.append(DataWarning(message, from_=...))
        for alarm in alarms:
            warnings.warn(DataWarning(prefix + alarm.message, **alarm.options), stacklevel=3)
