"""What a surrogate keeps of each kind of data that it was trained on, and is told about it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from phaedra_ar import Noise, SequenceLayout
from phaedra_ar.guards import Limits
from phaedra_ar.rollouts import Spread, State
from phaedra_data import Description
from phaedra_data.core.calendar_fields import clock_fields
from phaedra_stack.conditioning.parameters import (
    CLOCK,
    HOLES,
    LAST_LEAD,
    LEAD,
    ParameterRange,
    source_scalars,
)

_POOLS: dict[int, Any] = {
    1: F.adaptive_avg_pool1d,
    2: F.adaptive_avg_pool2d,
    3: F.adaptive_avg_pool3d,
}


@dataclass(frozen=True, eq=False)
class TrainedSource:
    """One kind of data.

    Attributes:
        noises: For each stream, how a model that reads ids draws an ensemble's members.
        context: The frames that a prediction sees, if not as many as the model's config says.
        limits, spread, state: How a model that drafts guards a rollout, draws members, and hands
            one step to the next unless it is told otherwise.
    """

    description: Description
    layout: SequenceLayout
    noises: tuple[Noise, ...] = ()
    context: int | None = None
    limits: Limits | None = None
    spread: Spread | None = None
    state: State = State.TOKENS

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

    @property
    def takes_any_step(self) -> bool:
        return LEAD in self.layout.parameters

    @cached_property
    def time_step(self) -> float:
        return self.description.time_step or 1.0

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and deviations in the layout's order, to broadcast against [C, *grid]."""
        pairs = [self.description.statistics[name] for name in self.layout.variables]
        mean, std = np.transpose(pairs).reshape(2, -1, *[1] * self.layout.rank)
        return mean, np.where(std > 0, std, 1.0)

    def standardised(self, fields: np.ndarray, channels: slice = slice(None)) -> torch.Tensor:
        mean, std = self.moments
        return torch.from_numpy(((fields - mean[channels]) / std[channels]).astype(np.float32))

    def constant_conditions(self, ranges: Mapping[str, ParameterRange]) -> dict[str, float]:
        """Those of a frame without holes, one usual step after the last."""
        scalars = self._scalars | {LEAD: 1.0, LAST_LEAD: 1.0}
        scaled = {name: ranges[name].scaled(scalars[name]) for name in scalars if name in ranges}
        values = {name: max(-1.0, min(value, 1.0)) for name, value in scaled.items()} | {HOLES: 0.0}
        return {name: values[name] for name in self.layout.parameters if name in values}

    @cached_property
    def _scalars(self) -> dict[str, float]:
        return source_scalars(self.description)

    def conditions(
        self,
        ranges: Mapping[str, ParameterRange],
        parameters: Mapping[str, float],
        clock: tuple[float, float] | None,
        holes: np.ndarray | None,
        gaps: Sequence[float] = (),
    ) -> torch.Tensor:
        """The model's `parameters` for one predicted frame, [P, *token grid].

        Args:
            clock: The frame's time, and the length of a year, in seconds.
            holes: Those of the frame before it, [C, *grid].
            gaps: The times between the frames that end with this one.
        """
        values: dict[str, Any] = self.constant_conditions(ranges)
        if holes is not None and HOLES in self.layout.parameters:
            values[HOLES] = holes.mean(0)
        values |= {name: ranges[name].scaled(parameters[name]) for name in self.parameters}
        for name, gap in zip((LEAD, LAST_LEAD), gaps[::-1], strict=False):
            if name in values:
                values[name] = ranges[name].scaled(gap / self.time_step)
        if clock:
            for name, parts in clock_fields(self.description, *clock).items():
                values |= {f"{CLOCK}{name} {part}": field for part, field in parts.items()}
        conditions = torch.empty(len(self.layout.parameters), *self.layout.grid)
        for condition, name in zip(conditions, self.layout.parameters, strict=True):
            if isinstance(values[name], np.ndarray):
                field = torch.from_numpy(values[name])[None]
                condition.copy_(_POOLS[self.layout.rank](field, self.layout.grid)[0])
            else:
                condition.fill_(values[name])
        return conditions

    def compact(self, conditions: torch.Tensor) -> torch.Tensor:
        """Conditions [..., P, *token grid] without the grid, unless a clock varies over it."""
        corner: Any = (..., *[slice(1)] * self.layout.rank)
        return conditions if self.has_clock else conditions[corner]

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the description, and returns the rest for `load`."""
        folder.mkdir(parents=True, exist_ok=True)
        self.description.save(folder)
        return {
            "layout": asdict(self.layout),
            "noises": [asdict(noise) for noise in self.noises],
            "context": self.context,
            "limits": self.limits and asdict(self.limits),
            "spread": self.spread and asdict(self.spread),
            "state": self.state.value,
        }

    @classmethod
    def load(cls, folder: Path, record: Mapping[str, Any]) -> "TrainedSource":
        limits, spread = record.get("limits"), record.get("spread")
        return cls(
            Description.load(folder),
            SequenceLayout(**record["layout"]),
            tuple(Noise(**noise) for noise in record["noises"]),
            record.get("context"),
            Limits(**limits) if limits else None,
            Spread(**spread) if spread else None,
            State(record.get("state", State.TOKENS)),
        )
