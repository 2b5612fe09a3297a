"""Turns parameters, dates and step lengths into the scaled `parameters` that a network takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar import SequenceLayout
from phaedra_ar.grid.padding import per_channel
from phaedra_data import Description
from phaedra_data.core.calendar_fields import clock_fields, year_seconds
from phaedra_data.core.months import DAY
from phaedra_stack.conditioning.parameters import (
    CLOCK,
    FORCING,
    HOLES,
    LAST_LEAD,
    LEAD,
    TREND,
    ParameterRange,
    source_scalars,
)

_POOLS: dict[int, Any] = {
    1: F.adaptive_avg_pool1d,
    2: F.adaptive_avg_pool2d,
    3: F.adaptive_avg_pool3d,
}


class ConditionEncoder(nn.Module):
    """It is differentiable in the parameters, and can be exported with the step.

    Attributes:
        parameter_names: The user's parameters, in the order of the training data.
        value_names: Those, and then the forcings.
        defaults: The other scalars, for a frame without holes that is one usual step ahead.
    """

    clocks: Tensor

    def __init__(
        self, description: Description, layout: SequenceLayout, ranges: Mapping[str, ParameterRange]
    ) -> None:
        super().__init__()
        self.layout, self.ranges, self.time_step = layout, ranges, description.time_step or 1.0
        self.parameter_names = [n for n in description.parameters if n in layout.parameters]
        forcings = [name for name in layout.parameters if name.startswith(FORCING)]
        self.value_names = [*self.parameter_names, *forcings]
        scalars = source_scalars(description) | {LEAD: 1.0, LAST_LEAD: 1.0}
        scaled = {n: ranges[n].scaled(scalars[n]) for n in scalars if n in layout.parameters}
        self.defaults = {name: max(-1.0, min(value, 1.0)) for name, value in scaled.items()}
        self.defaults |= {HOLES: 0.0} if HOLES in layout.parameters else {}
        self.clock_names = [name for name in layout.parameters if name.startswith(CLOCK)]
        self.year = year_seconds(description) if self.clock_names else math.nan
        harmonics = [self._harmonics(description, name) for name in self.clock_names]
        self.register_buffer("clocks", torch.stack(harmonics) if harmonics else torch.empty(0))

    def _harmonics(self, description: Description, name: str) -> Tensor:
        """The fields a, b and c, [3, *token grid], for a clock a + b cos(phase) + c sin(phase)."""
        clock, part = name.removeprefix(CLOCK).split()
        moments = [turn * self._period(name, self.year) for turn in (0, 0.25, 0.5)]
        first, quarter, half = (
            self._pooled(torch.from_numpy(clock_fields(description, t, self.year)[clock][part]))
            for t in moments
        )
        mean = (first + half) / 2
        return torch.stack([mean, first - mean, quarter - mean]).float()

    @staticmethod
    def _period(name: str, year: float) -> float:
        return DAY if name.startswith(f"{CLOCK}time_of_day") else year

    def _pooled(self, field: Tensor) -> Tensor:
        return _POOLS[self.layout.rank](field[None], self.layout.grid)[0]

    def forward(
        self,
        values: Any,
        time: Any = None,
        gaps: Any = None,
        holes: Any = None,
        year: float | None = None,
    ) -> Tensor:
        """Gives [B, P, *token grid], or [B, P, 1, ...] where nothing varies over the grid.

        Args:
            values: [B, value_names], in the data's own units.
            time: The new frame's date, [B], in seconds since 1970.
            gaps: The last times between frames, [B, 1 or 2], that up to the new frame last.
            holes: Those of the newest frame, [B, C, *grid], for a network that reads ids.
            year: Its length in seconds, if the calendar is not that of the training data.
        """
        values, rank = torch.as_tensor(values, device=self.clocks.device), self.layout.rank
        if not self.layout.parameters:
            return values.new_zeros(values.shape[0], 0, *[1] * rank, dtype=torch.float32)
        ones = values.new_ones(values.shape[0])
        raw = dict(zip(self.value_names, values.unbind(1), strict=True))
        if TREND in self.layout.parameters:
            raw[TREND] = torch.as_tensor(time, dtype=torch.float64, device=values.device)
        if gaps is not None and LEAD in self.layout.parameters:
            lengths = (torch.as_tensor(gaps).to(values) / self.time_step).unbind(1)[::-1]
            raw |= dict(zip((LEAD, LAST_LEAD), lengths, strict=False))
        scalars = {name: value * ones for name, value in self.defaults.items()}
        scalars |= {n: self.ranges[n].scaled(x) for n, x in raw.items() if n in self.ranges}
        rows = {name: per_channel(value.float(), rank) for name, value in scalars.items()}
        for name, (mean, cosine, sine) in zip(self.clock_names, self.clocks, strict=True):
            period = self._period(name, year or self.year)
            turns = torch.as_tensor(time, dtype=torch.float64) / period
            phase = per_channel((2 * math.pi * (turns - turns.floor())).to(mean), rank)
            rows[name] = mean + cosine * phase.cos() + sine * phase.sin()
        if holes is not None and HOLES in rows:
            rows[HOLES] = self._pooled_holes(torch.as_tensor(holes, device=values.device))
        return torch.stack(torch.broadcast_tensors(*(rows[n] for n in self.layout.parameters)), 1)

    def day_offset(self, site: Sequence[int]) -> float:
        """The angle by which the local time at a site is ahead of that at the first."""
        names = [f"{CLOCK}time_of_day {part}" for part in ("sin", "cos")]
        if names[0] not in self.clock_names:
            return 0.0
        phases = torch.atan2(*(self.clocks[self.clock_names.index(n), :2].sum(0) for n in names))
        return float(phases[tuple(site)] - phases.flatten()[0])

    def _pooled_holes(self, holes: Tensor) -> Tensor:
        return _POOLS[self.layout.rank](holes.float().mean(1), self.layout.grid)
