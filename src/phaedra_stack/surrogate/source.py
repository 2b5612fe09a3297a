"""What a surrogate keeps of each kind of data that it was trained on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from phaedra_ar import SequenceLayout
from phaedra_ar.envelope import Envelope
from phaedra_ar.networks.draft.noise import NoiseSpectrum
from phaedra_ar.networks.gpt.members import Noise
from phaedra_ar.physics import Physics
from phaedra_data import Description
from phaedra_data.core.description import Channel
from phaedra_stack.conditioning.encoder import ConditionEncoder
from phaedra_stack.conditioning.forcings import series_in
from phaedra_stack.conditioning.parameters import LEAD, ParameterRange, clocks_in


class State(StrEnum):
    """What one step hands to the next: the draft, or what its tokens decode to."""

    FIELDS = "fields"
    TOKENS = "tokens"


class Score(NamedTuple):
    """The validation RMSE in deviations, of the model and of its task's baseline."""

    error: float
    baseline: float


@dataclass(frozen=True, eq=False)
class TrainedSource:
    """One kind of data.

    Attributes:
        context: The frames that a prediction sees.
        chose_context: Validation chose that number, so a user's input may well have fewer.
        ranges: What each scalar that conditions the model was in training.
        has_holes: Whether the training frames had holes. It is assumed where that is not known.
        extremes: Each predicted channel's least and greatest value in training, standardised.
        dry: For each predicted channel with exact zeros, the threshold of `Physics.dry`.
        envelope: The bound on a draft's steps, if its long rollouts need one.
        spectrum, correlations: How a draft, and a network that reads ids, draw their members.
    """

    description: Description
    layout: SequenceLayout
    context: int
    ranges: Mapping[str, ParameterRange] = field(default_factory=dict)
    has_holes: bool = True
    extremes: Sequence[Sequence[float]] = ()
    dry: Sequence[float | None] = ()
    envelope: Envelope | None = None
    spectrum: NoiseSpectrum | None = None
    correlations: Sequence[Noise] = ()
    state: State = State.FIELDS
    validation: Score | None = None
    chose_context: bool = False

    @property
    def title(self) -> str:
        return str(self.description.coordinates.attrs.get("title") or self.description.origins[0])

    @property
    def is_known(self) -> bool:
        """False for data that a foundation model forecasts without having been trained on it."""
        return self.layout.source is not None

    @cached_property
    def channels(self) -> list[Channel]:
        """In the layout's order."""
        by_name = {channel.name: channel for channel in self.description.channels}
        return [by_name[name] for name in self.layout.variables]

    @property
    def layout_of_fields(self) -> SequenceLayout:
        """With the fields' own boundary. Ids wrap around only where patches tile an axis."""
        return replace(self.layout, periodic=self.description.grid.periodic)

    @property
    def predicted(self) -> slice:
        return slice(len(self.layout.givens), None)

    @property
    def parameters(self) -> list[str]:
        """Those that come with the user's data."""
        return self.conditions.parameter_names

    @property
    def has_clock(self) -> bool:
        """Whether it needs the date."""
        return bool(clocks_in(self.layout.parameters))

    @property
    def forcing_series(self) -> list[str]:
        return series_in(self.layout.parameters)

    @property
    def given_names(self) -> list[str]:
        """All that `given` would name: variables, forcing series and clocks."""
        return [*self.layout.givens, *self.forcing_series, *clocks_in(self.layout.parameters)]

    @property
    def takes_any_step(self) -> bool:
        return LEAD in self.layout.parameters

    @cached_property
    def time_step(self) -> float:
        return self.description.time_step or 1.0

    @cached_property
    def conditions(self) -> ConditionEncoder:
        return ConditionEncoder(self.description, self.layout, self.ranges)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and deviations in the layout's order, to broadcast against [C, *grid]."""
        pairs = [self.description.statistics[name] for name in self.layout.variables]
        mean, std = np.transpose(pairs).reshape(2, -1, *[1] * self.layout.rank)
        return mean, np.where(std > 0, std, 1.0)

    @cached_property
    def physics(self) -> Physics:
        """The limits are rounded outwards, so that a value at one comes back as exactly that."""
        mean, std = (moment.ravel()[self.predicted] for moment in self.moments)
        bounds = np.transpose([channel.bounds for channel in self.channels[self.predicted]])
        outwards = np.array([[-np.inf], [np.inf]], np.float32)
        ends = np.nextafter(np.nextafter(np.float32((bounds - mean) / std), outwards), outwards)
        low, high = (tuple(x if math.isfinite(x) else None for x in row) for row in ends.tolist())
        return Physics(low, high, tuple(self.dry))

    def standardised(self, fields: np.ndarray, channels: slice = slice(None)) -> Tensor:
        mean, std = self.moments
        return torch.from_numpy(((fields - mean[channels]) / std[channels]).astype(np.float32))

    def physical(self, predicted: Tensor) -> np.ndarray:
        """Takes the predicted channels back to their units, and within their limits."""
        mean, std = (moment[self.predicted] for moment in self.moments)
        values = mean + std * predicted.numpy(force=True)
        if self.physics.has_limits:
            bounds = np.transpose([channel.bounds for channel in self.channels[self.predicted]])
            np.clip(values, *bounds.reshape(2, *mean.shape), out=values)
        return values

    def within(self, bounds: Mapping[str, tuple[float, float]]) -> "TrainedSource":
        """The same source, whose channels of these names also keep these bounds."""

        def tightened(channel: Channel) -> Channel:
            (low, high), more = channel.bounds, bounds.get(channel.name, channel.bounds)
            ends = max(low, more[0]), min(high, more[1])
            return channel if ends == channel.bounds else channel.within(*ends)

        channels = tuple(map(tightened, self.description.channels))
        if channels == self.description.channels:
            return self
        return replace(self, description=replace(self.description, channels=channels))

    def to_record(self) -> dict[str, Any]:
        """All but the description and the ranges, which are saved apart."""
        spectrum = self.spectrum and {n: x.tolist() for n, x in vars(self.spectrum).items()}
        return {
            **{name: getattr(self, name) for name in _PLAIN},
            "layout": asdict(self.layout),
            "envelope": self.envelope and asdict(self.envelope),
            "spectrum": spectrum,
            "correlations": [asdict(noise) for noise in self.correlations],
        }

    @classmethod
    def from_record(
        cls, description: Description, ranges: Mapping[str, ParameterRange], record: dict[str, Any]
    ) -> "TrainedSource":
        spectrum, score = record["spectrum"], record["validation"]
        parsed: dict[str, Any] = {
            "layout": SequenceLayout(**record["layout"]),
            "envelope": record["envelope"] and Envelope(**record["envelope"]),
            "spectrum": spectrum
            and NoiseSpectrum(**{n: torch.tensor(spectrum[n]) for n in spectrum}),
            "correlations": [Noise(**noise) for noise in record["correlations"]],
            "state": State(record["state"]),
            "validation": score and Score(*score),
        }
        return cls(description, ranges=ranges, **{name: record[name] for name in _PLAIN} | parsed)


_PLAIN = ("context", "chose_context", "has_holes", "extremes", "dry", "state", "validation")
