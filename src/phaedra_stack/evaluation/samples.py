"""The fields of one forecast that are kept for the report's pictures."""

from dataclasses import dataclass, field

import numpy as np

from phaedra_data import Description
from phaedra_data.core.months import DAY
from phaedra_data.core.times import is_calendar
from phaedra_stack.evaluation.comparison import MODEL, Comparison
from phaedra_stack.evaluation.views import SHOWN_SIDE, View

INPUT, TRUTH, PREDICTED = "Input", "Truth", "Model"
SHOWN_STEPS, SHOWN_MEMBERS = 24, 2


def spread_steps(steps: range, most: int) -> list[int]:
    """Up to `most` of them, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(steps) - 1, min(most, len(steps)))
    return [steps[place] for place in places.round().astype(int)]


def time_label(description: Description, trajectory: int, frame: int) -> str:
    """A frame's date, or else its time with any units. Empty where the data have no times."""
    if (coordinate := description.time_coordinate) is None:
        return ""
    table = coordinate.transpose(..., description.time_dim).values
    table = table.reshape(-1, table.shape[-1])
    value = table[trajectory % len(table), frame]
    if is_calendar(table):
        daily = (description.time_step or 0) >= 0.99 * DAY
        by_seconds = (description.time_step or 60) < 60
        return str(value).replace("T", " ")[: 10 if daily else 19 if by_seconds else 16]
    if table.dtype.kind == "m":
        return f"t = {value / np.timedelta64(1, 'h'):g} h"
    return f"t = {value:g} {coordinate.attrs.get('units', '')}".strip()


@dataclass
class Sample:
    """One variable at the `wanted` steps.

    Attributes:
        fields: By the title of each picture, its flattened field at each of the `steps` so far.
        times: The label of each of those steps' time.
    """

    view: View
    units: str
    wanted: list[int]
    steps: list[int] = field(default_factory=list)
    times: list[str] = field(default_factory=list)
    fields: dict[str, list[np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, description: Description, channel: str, steps: range) -> "Sample":
        most = SHOWN_SIDE if description.grid.rank == 1 else SHOWN_STEPS
        view = View(description.grid, description.coordinates)
        return cls(view, description.units(channel), spread_steps(steps, most))

    def add(self, step: int, time: str, comparison: Comparison, with_input: bool) -> None:
        """`with_input` also keeps what a fill saw."""
        if step not in self.wanted:
            return
        shown = {INPUT: np.where(comparison.scored, np.nan, comparison.truth)} if with_input else {}
        shown |= {TRUTH: comparison.truth, PREDICTED: comparison.estimates[MODEL]}
        members = () if comparison.members is None else comparison.members[:SHOWN_MEMBERS]
        shown |= {f"Member {number}": member for number, member in enumerate(members, 1)}
        self.steps.append(step)
        self.times.append(time)
        for title, values in shown.items():
            self.fields.setdefault(title, []).append(self.view.flattened(values))
