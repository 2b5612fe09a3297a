"""What a surrogate keeps of each kind of data that it was trained on, and is told about it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from phaedra_ar import Noise, SequenceLayout
from phaedra_data import Description
from phaedra_data.core.calendar_fields import CLOCKS, clock_fields

# The names of a model's conditions, besides the user's parameters, have these prefixes.
SOURCE, CLOCK, HOLES = "source:", "clock:", "site:holes"


class ParameterRange(NamedTuple):
    """What a scalar was in training. The model sees it scaled to -1 to 1."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float], earlier: "ParameterRange | None") -> "ParameterRange":
        """An earlier model's range stays if it holds the values, which so keep their meaning."""
        low, *_, high = sorted(list(values) * 2)
        return earlier if earlier and earlier.low <= low <= high <= earlier.high else cls(low, high)

    def scaled(self, value: float) -> float:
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


@dataclass(frozen=True, eq=False)
class TrainedSource:
    """`noises` has an entry for each stream, to draw ensemble members with."""

    description: Description
    layout: SequenceLayout
    noises: tuple[Noise, ...] = ()

    @property
    def title(self) -> str:
        return str(self.description.coordinates.attrs.get("title") or self.description.origins[0])

    @property
    def parameters(self) -> list[str]:
        """Those that come with the user's data."""
        return [name for name in self.layout.parameters if name in self.description.parameters]

    @property
    def has_clock(self) -> bool:
        return any(name.startswith(CLOCK) for name in self.layout.parameters)

    def constant_conditions(self, ranges: Mapping[str, ParameterRange]) -> dict[str, float]:
        """Those that a frame without holes shares with every other of this source."""
        scalars = source_scalars(self.description)
        scaled = {name: ranges[name].scaled(scalars[name]) for name in scalars if name in ranges}
        values = {name: max(-1.0, min(value, 1.0)) for name, value in scaled.items()} | {HOLES: 0.0}
        return {name: values[name] for name in self.layout.parameters if name in values}

    def conditions(
        self,
        ranges: Mapping[str, ParameterRange],
        parameters: Mapping[str, float],
        clock: tuple[float, float] | None,
        holes: np.ndarray | None,
    ) -> torch.Tensor:
        """The model's `parameters` for one predicted frame, [P, h, w].

        Args:
            clock: The frame's time, and the length of a year, in seconds.
            holes: Those of the frame before it, [C, H, W].
        """
        values: dict[str, Any] = self.constant_conditions(ranges)
        if holes is not None and HOLES in self.layout.parameters:
            values[HOLES] = holes.mean(0)
        values |= {name: ranges[name].scaled(parameters[name]) for name in self.parameters}
        if clock:
            for name, parts in clock_fields(self.description, *clock).items():
                values |= {f"{CLOCK}{name} {part}": field for part, field in parts.items()}
        conditions = torch.empty(len(self.layout.parameters), *self.layout.grid)
        for condition, name in zip(conditions, self.layout.parameters, strict=True):
            if isinstance(values[name], np.ndarray):
                field = torch.from_numpy(values[name])[None]
                condition.copy_(F.adaptive_avg_pool2d(field, self.layout.grid)[0])
            else:
                condition.fill_(values[name])
        return conditions

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the description, and returns the rest for `load`."""
        folder.mkdir(parents=True, exist_ok=True)
        self.description.save(folder)
        return {"layout": asdict(self.layout), "noises": [asdict(noise) for noise in self.noises]}

    @classmethod
    def load(cls, folder: Path, record: Mapping[str, Any]) -> "TrainedSource":
        noises = tuple(Noise(**noise) for noise in record["noises"])
        return cls(Description.load(folder), SequenceLayout(**record["layout"]), noises)
