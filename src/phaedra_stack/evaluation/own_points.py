"""Lets a forecast be scored at the nodes or cells of the input's mesh, or on its stretched grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaedra_stack.forecasting.inputs import MatchedInput


@dataclass
class OwnPoints:
    """One field as the file has it.

    Attributes:
        restored: Brings a field there from the model's grid.
        marked: Does so for a field of flags.
        start: The last field that a forecast saw, which persistence repeats without any loss.
    """

    truth: np.ndarray
    weights: np.ndarray | float
    restored: Callable[[np.ndarray], np.ndarray]
    marked: Callable[[np.ndarray], np.ndarray]
    start: np.ndarray | None

    @classmethod
    def of(
        cls, plan: MatchedInput, name: str, trajectory: int, frame: int, start: int | None = None
    ) -> "OwnPoints | None":
        """None for an input that is scored on the grid."""
        given, channel, undo = (
            plan.source.description,
            plan.theirs[name],
            plan.match.orientation.undo,
        )
        points = given.own_points(channel.variable, trajectory)
        if points is None or not given.returns_to_own_points:
            return None
        return cls(
            plan.source.own_field(trajectory, frame, channel.name),
            points.weights,
            lambda field: given.at_own_points(channel, trajectory, undo(field)),
            lambda flags: points.from_grid(given.grid)(undo(flags).astype(float), True) > 0.5,
            None if start is None else plan.source.own_field(trajectory, start, channel.name),
        )
