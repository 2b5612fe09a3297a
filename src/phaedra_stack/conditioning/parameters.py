"""The names and ranges of the scalars and coarse fields that condition a model."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from phaedra_data import Description
from phaedra_data.core.calendar_fields import CLOCKS, clock_fields

# The names of a model's conditions, besides the user's parameters, have these prefixes.
SOURCE, CLOCK, HOLES = "source:", "clock:", "site:holes"
# The time to the new frame, and that between the last two, in usual steps.
LEAD, LAST_LEAD = "time:lead", "time:last lead"
# The date, for a trend; a forcing series at the new frame; and its change from the frame before.
TREND, FORCING, CHANGE = "time:trend", "forcing:", " change"
# What `given` can take from the dates.
FROM_DATES = (*CLOCKS, "trend")


class ParameterRange(NamedTuple):
    """What a scalar was in training. The model sees it scaled to -1 to 1."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float], earlier: "ParameterRange | None") -> "ParameterRange":
        """An earlier model's range stays if it holds the values, which so keep their meaning."""
        low, *_, high = sorted(list(values) * 2)
        return earlier if earlier and earlier.low <= low <= high <= earlier.high else cls(low, high)

    def scaled(self, value: Any) -> Any:
        return (2 * value - self.low - self.high) / (self.high - self.low or abs(self.low) or 1)


def source_scalars(description: Description) -> dict[str, float]:
    """What tells sources apart once their fields are standardised."""
    first = description.grid.axes[0].values or ()
    sizes = {
        "time step": description.time_step,
        "spacing": abs(first[1] - first[0]) if len(first) > 1 else None,
    }
    scalars = {name: math.log(size or 1) for name, size in sizes.items()}
    for name, (mean, std) in description.statistics.items():
        scalars |= {
            f"std {name}": math.log(std or 1),
            f"mean {name}": math.asinh(mean / (std or 1)),
        }
    return {SOURCE + name: value for name, value in scalars.items()}


def clock_names(description: Description, clocks: Iterable[str]) -> list[str]:
    fields = clock_fields(description, 0, 1)
    return [
        f"{CLOCK}{clock} {part}" for clock in CLOCKS if clock in clocks for part in fields[clock]
    ]


def clocks_in(parameters: Collection[str]) -> list[str]:
    """What these conditions take from the dates, by the names that `given` has for it."""
    words = {name.removeprefix(CLOCK).split()[0] for name in parameters if name.startswith(CLOCK)}
    return [clock for clock in CLOCKS if clock in words] + ["trend"] * (TREND in parameters)
