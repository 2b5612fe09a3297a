"""Running means of metrics for each channel, which leave out the fields where one is undefined."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

Scores = dict[str, float | None]


@dataclass
class Averages:
    """`sums` holds a [total, count] for each channel and metric, and can be saved as JSON."""

    sums: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, channel: str, scores: Mapping[str, float]) -> None:
        defined = {
            name: [0.0, 0.0] if math.isnan(value) else [value, 1.0]
            for name, value in scores.items()
        }
        self.merge({channel: defined})

    def merge(self, sums: Mapping[str, Mapping[str, list[float]]]) -> None:
        for channel, metrics in sums.items():
            for name, (total, count) in metrics.items():
                kept = self.sums.setdefault(channel, {}).setdefault(name, [0, 0])
                kept[:] = kept[0] + total, kept[1] + count

    def by_channel(self) -> dict[str, Scores]:
        """None where a metric was undefined for every field."""
        return {
            channel: {
                name: total / count if count else None for name, (total, count) in metrics.items()
            }
            for channel, metrics in self.sums.items()
        }

    def overall(self) -> Scores:
        """The mean over the channels."""
        means = Averages()
        for scores in self.by_channel().values():
            means.add(
                "", {name: math.nan if value is None else value for name, value in scores.items()}
            )
        return means.by_channel().get("", {})

    def to_xarray(self) -> xr.Dataset:
        """Each metric along a `variable` axis."""
        means = self.by_channel()
        arrays = {
            name: ("variable", np.array([scores.get(name) for scores in means.values()], float))
            for name in self.overall()
        }
        return xr.Dataset(arrays, {"variable": list(means)})
