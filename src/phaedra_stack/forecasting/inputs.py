"""An input as a model sees it: matched to a training source, in its units and on its grid."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from phaedra_data import DataWarning, Source
from phaedra_data.core.description import Channel
from phaedra_data.core.names import find
from phaedra_data.export.writer import Field
from phaedra_stack.conditioning.forcings import Forcings
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.alarms import Alarms
from phaedra_stack.forecasting.matching import match, nearest, with_own_statistics
from phaedra_stack.forecasting.regridded import on_models_grid, warn_if_regridded
from phaedra_stack.surrogate.sampling import Sampling
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.tasks import TASKS

MAX_MEMBERS = 1000

# Gives one channel of a predicted frame when it is asked for, as [members, *grid].
Frame = Callable[[Channel], np.ndarray]


class MatchedInput:
    """Channels go by the model's names and lie on its grid, until they are written.

    Attributes:
        trained: The model's source that the input is most like.
        input_names: The input's name for each of the model's channels that it has.
    """

    def __init__(
        self,
        forecaster: TrainedModel,
        source: Source,
        command: str,
        members: int | None,
        seed: int,
        sampling: Sampling,
    ) -> None:
        self.task = TASKS[forecaster.task]
        if self.task.command != command:
            raise UsageError(
                f"This model is for the task {self.task.name}, so {command} cannot use it. "
                f"Use {self.task.command}, or train another with $task.",
                task="map" if command == "predict" else "forecast",
            )
        if (members is not None and not 1 <= members <= MAX_MEMBERS) or seed < 0:
            raise UsageError(
                f"Give $members from 1 to {MAX_MEMBERS:,}, and a $seed from 0.",
                members=...,
                seed=...,
            )
        sampling.check_use(members, forecaster.drafts)
        self.forecaster, self.members, self.seed, self.sampling = (
            forecaster,
            members,
            seed,
            sampling,
        )
        source = on_models_grid(forecaster, source)
        self.match = match(forecaster, source.description)
        self.input_names = self.match.names
        self.source = source.in_units_of(self.match.sources[0].description)
        by_name = {channel.name: channel for channel in self.source.description.channels}
        self.theirs = {ours: by_name[theirs] for ours, theirs in self.input_names.items()}
        # What the input declares of its limits holds as well as what the training data did.
        bounds = {name: channel.bounds for name, channel in self.theirs.items()}
        self.match = replace(self.match, sources=[one.within(bounds) for one in self.match.sources])
        self.trained = self.match.sources[0]
        self.channels, self.predicted = (
            self.trained.channels,
            self.trained.channels[self.trained.predicted],
        )
        self.givens = self.channels[: len(self.trained.layout.givens)]
        self.parameters = self._checked_parameters()
        self.forcings = {
            s.layout.source: Forcings(s.layout.parameters, source.description, s.description)
            for s in self.match.sources
        }
        self.alarms = Alarms()

    def _checked_parameters(self) -> dict[str, tuple[float, ...]]:
        known, found = self.source.description.parameters, {}
        for name in (name for trained in self.match.sources for name in trained.parameters):
            if (theirs := find(name, known)) is None:
                raise UsageError(
                    f"The model needs the parameter {name}. Read it with $parameters.",
                    parameters=name,
                )
            (low, high), found[name] = self.forecaster.ranges[name], known[theirs]
            if outside := [value for value in found[name] if not low <= value <= high]:
                message = (
                    f"{name} is {outside[0]:g}, outside the training range {low:g} to {high:g}."
                )
                warnings.warn(message, DataWarning, stacklevel=2)
        return found

    def parameters_of(
        self, trained: TrainedSource, places: Sequence[tuple[int, int]]
    ) -> np.ndarray:
        """The parameters and forcings at each trajectory's frame, in the data's own units."""
        values = [[self.parameters[name][run] for name in trained.parameters] for run, _ in places]
        return np.hstack([values, self.forcings[trained.layout.source].at(places)])

    def truth(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        field = self.source.field(trajectory, frame, self.input_names[name])
        return self.match.orientation.apply(field)

    def read(
        self, trajectory: int, frames: Sequence[int], channels: Sequence[Channel]
    ) -> np.ndarray:
        """[T, C, *grid]."""
        fields = [[self.truth(trajectory, frame, c.name) for c in channels] for frame in frames]
        return np.reshape(fields, (len(frames), len(channels), *self.trained.description.grid.size))

    def source_for(self, trajectory: int, context: Mapping[str, np.ndarray]) -> TrainedSource:
        """A model of several sources takes an unfamiliar flow's statistics from its context."""
        if not self.trained.is_known:
            return with_own_statistics(self.trained, context)
        if len(self.forecaster.sources) == 1:
            return self.trained
        trained, familiar = nearest(self.match.sources, context)
        if familiar:
            return trained
        self.alarms.unfamiliar.add(trajectory)
        return with_own_statistics(trained, context)

    def member_seeds(self, trajectory: int, *more: int) -> list[int]:
        keys = ([self.seed, trajectory, member, *more] for member in range(self.members or 0))
        return [int(np.random.default_rng(key).integers(2**63)) for key in keys]

    def as_frame(self, members: np.ndarray) -> Frame:
        names = [channel.name for channel in self.predicted]
        return lambda channel: members[:, names.index(channel.name)]

    def written(
        self, frame: Frame, trajectory: int, number: int, names: Mapping[str, str]
    ) -> Iterator[Field]:
        """As frame `number` of the output, on the input's grid."""
        for channel in self.predicted:
            members = self.match.orientation.undo(frame(channel))
            for member, values in enumerate(members, trajectory * len(members)):
                yield member, number, names[channel.name], values

    def negative_points(self) -> dict[str, int]:
        """How many predicted points were below zero, in the channels that should have none."""
        return dict(self.alarms.negative)

    def warn(self, prefix: str = "") -> None:
        warn_if_regridded(self.trained.description, self.source.description)
        self.forecaster.warn_if_weak(self.trained, prefix)
        self.alarms.warn(not self.trained.is_known, prefix)
