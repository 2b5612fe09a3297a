"""What a prediction did that its user should hear of, gathered until it is over."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from phaedra_data import DataWarning

# Of the training range's width. A value further than this beyond it is far outside.
FAR = 0.5


@dataclass
class Alarms:
    """Each holds its earliest case, by channel.

    Attributes:
        unfamiliar: The trajectories that were like none of the model's sources.
    """

    unfamiliar: set[int] = field(default_factory=set)
    guarded: dict[str, int] = field(default_factory=dict)
    outside: dict[str, tuple[int, str]] = field(default_factory=dict)

    def note_guard(self, name: str, step: int) -> None:
        self.guarded[name] = min(step, self.guarded.get(name, step))

    def check_range(
        self, name: str, step: int | None, members: np.ndarray, low: float, high: float
    ) -> None:
        """`members` [M, *grid] against the training range, both in physical units."""
        known = members[~np.isnan(members)]
        if not known.size:
            return
        worst = max(known.min(), known.max(), key=lambda value: max(low - value, value - high))
        if max(low - worst, worst - high) > FAR * (high - low):
            where = f"At step {step}, " if step else ""
            message = (
                f"{where}{'a member of ' * (len(members) > 1)}{name} reaches {worst:.4g}, far "
                f"outside its training range of {low:.4g} to {high:.4g}. Do not trust it."
            )
            case = (step or 0, message)
            self.outside[name] = min(case, self.outside.get(name, case))

    def warn(self, negative_points: Mapping[str, int], unknown: bool, prefix: str = "") -> None:
        alarms = [DataWarning(message) for _, message in sorted(self.outside.values())]
        if self.guarded:
            name, step = min(self.guarded.items(), key=lambda pair: pair[1])
            message = (
                f"From step {step}, {name} outgrew the spectrum or range of the data that the "
                "model knows, and was held within it. The forecast is bounded from there, but no "
                "longer the model's own. Train for longer, or on longer runs."
            )
            alarms.append(DataWarning(message))
        for name, points in negative_points.items():
            message = (
                f"{name} was forecast negative at {points:,} points. Variables declared with "
                "$non_negative are set to 0 there."
            )
            alarms += [DataWarning(message, non_negative=...)] * bool(points)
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
