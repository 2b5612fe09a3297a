"""One forecast: the input checked against the training data, then predicted frame by frame."""

import re
import warnings
from collections.abc import Iterator
from itertools import count, islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from einops import rearrange

from phaedra_ar import deinterleave, interleave
from phaedra_data import DataWarning, Source
from phaedra_data.future import describe_future
from phaedra_data.names import find
from phaedra_data.progress import progress
from phaedra_data.times import same_step
from phaedra_data.writer import Field
from phaedra_stack.channels import ChannelCodec, one_channel, stack_channels, warn_of_clipping
from phaedra_stack.errors import UsageError

if TYPE_CHECKING:
    from phaedra_stack.forecaster import Forecaster

MAX_STEPS = 1_000_000
_NEVER_NEGATIVE = re.compile(r"(?:.*/)?(?:rho|density)(?:[/@].*)?", re.IGNORECASE)


class Forecast:
    """Channels go by the model's names and lie on its grid, until `fields` gives them back.

    Attributes:
        starts: Each trajectory's last context frame.
        description: What `fields` yields.
    """

    def __init__(
        self, forecaster: "Forecaster", source: Source, steps: int, start: int | None
    ) -> None:
        if not 1 <= steps <= MAX_STEPS:
            raise UsageError(f"--steps is {steps}. Give a number from 1 to {MAX_STEPS:,}.")
        self.model, self.source, self.steps = forecaster.model, source, steps
        trained, given, self.layout = (
            forecaster.description,
            source.description,
            self.model.config.layout,
        )
        names, self.orientation = trained.align(given, "The input")
        self.input_names = dict(zip(trained.channel_names, names, strict=True))
        self.codec = ChannelCodec(forecaster.tokenizer, trained)
        by_name = {channel.name: channel for channel in trained.channels}
        self.channels = [by_name[name] for name in self.layout.variables]
        self.givens, self.predicted = (
            self.channels[: len(self.layout.givens)],
            self.channels[len(self.layout.givens) :],
        )
        theirs = {channel.name: channel for channel in given.channels}
        self.forced = any(
            not (trained.is_static(c) or given.is_static(theirs[self.input_names[c.name]]))
            for c in self.givens
        )
        self.non_negative = {
            c.name for c in self.predicted if theirs[self.input_names[c.name]].non_negative
        }
        self._check_time_step()
        self.starts = [self._checked_start(i, start) for i in range(len(given.lengths))]
        self.parameters = _scaled_parameters(forecaster, source)
        outputs = given.only([self.input_names[channel.name] for channel in self.predicted])
        self.description = describe_future(outputs, self.starts, steps, trained)

    def _check_time_step(self) -> None:
        trained, given = self.codec.description.time_step, self.source.description.time_step
        if trained and given and not same_step(given, trained):
            stride = round(trained / given)
            remedy = (
                f"Pass --stride {stride}."
                if same_step(stride * given, trained)
                else "Resample it, or train on it."
            )
            raise UsageError(
                f"The input's time step is {given:g}, and the model's is {trained:g}. {remedy}"
            )

    def _checked_start(self, trajectory: int, start: int | None) -> int:
        given, context = self.source.description, self.model.config.context
        length, where = (
            given.lengths[trajectory],
            f"Trajectory {trajectory} ({given.origins[trajectory]})",
        )
        frame = context - 1 if start is None else start + length * (start < 0)
        if not context - 1 <= frame < length:
            raise UsageError(
                f"{where} has {length} frames, and the model needs {context} that end at frame "
                f"{frame}. Give more frames, or another --start."
            )
        last = frame + self.steps * self.forced
        if last >= length:
            raise UsageError(
                f"{where} gives {', '.join(self.layout.givens)} for {length - 1 - frame} frames "
                f"after the start, and the forecast has {self.steps}. Extend them, or ask for "
                "fewer --steps."
            )
        if gaps := [i for i in given.breaks(trajectory) if frame - context + 1 < i <= last]:
            raise UsageError(
                f"{where} has a gap in time before frame {gaps[0]}. Choose another --start."
            )
        return frame

    def truth(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        return self.orientation.apply(self.source.field(trajectory, frame, self.input_names[name]))

    def _encoded(self, trajectory: int, frame: int, count: int) -> dict[str, np.ndarray]:
        """The ids [C, h, w] of the first `count` channels."""
        return stack_channels(
            [
                self.codec.encode(c, self.truth(trajectory, frame, c.name))
                for c in self.channels[:count]
            ]
        )

    def frames(self, trajectory: int) -> Iterator[dict[str, np.ndarray]]:
        """Each step's predicted fields. The holes stay those of the last context frame."""
        start, device = self.starts[trajectory], self.model.device
        context = range(start + 1 - self.model.config.context, start + 1)
        past = stack_channels(
            [self._encoded(trajectory, frame, len(self.channels)) for frame in context]
        )
        holes = {c.name: np.isnan(self.truth(trajectory, start, c.name)) for c in self.predicted}

        def givens() -> Iterator[torch.Tensor]:
            for frame in count(start + 1):
                ids = self._encoded(trajectory, frame, len(self.givens))
                yield torch.tensor(
                    rearrange([ids[name] for name in self.layout.streams], "S C h w -> 1 C h w S")
                ).to(device)

        parameters = (
            self.parameters[trajectory, None].to(device) if self.layout.parameters else None
        )
        prompt = interleave(past, self.layout)[None].to(device)
        following = self.model.frames_after(
            prompt, parameters=parameters, givens=givens() if self.forced else None
        )
        for ids in islice(following, self.steps):
            streams = {
                name: x[0, 0].cpu().numpy() for name, x in deinterleave(ids, self.layout).items()
            }
            yield {
                c.name: self.codec.decode(c, one_channel(streams, i), holes[c.name])
                for i, c in enumerate(self.predicted, len(self.givens))
            }

    def fields(self) -> Iterator[Field]:
        """Every predicted field, under the input's names and on its grid."""
        with progress("Forecasting", len(self.starts) * self.steps, unit="frame") as bar:
            for trajectory in range(len(self.starts)):
                for step, frame in enumerate(self.frames(trajectory)):
                    for name, values in frame.items():
                        values = np.maximum(values, 0) if name in self.non_negative else values
                        yield (
                            trajectory,
                            step,
                            self.input_names[name],
                            self.orientation.undo(values),
                        )
                    bar.update()
        self.warn()

    def negative_points(self) -> dict[str, int]:
        """How many predicted points were below zero, in the channels that should have none."""
        watched = (
            c.name
            for c in self.predicted
            if c.non_negative or c.name in self.non_negative or _NEVER_NEGATIVE.fullmatch(c.name)
        )
        return {name: self.codec.negative[name] for name in watched}

    def warn(self) -> None:
        warn_of_clipping(self.codec.clipped)
        for name, points in self.negative_points().items():
            if points:
                message = (
                    f"{name} was forecast negative at {points:,} points. Variables declared with "
                    "--non-negative are set to 0 there."
                )
                warnings.warn(message, DataWarning, stacklevel=2)


def _scaled_parameters(forecaster: "Forecaster", source: Source) -> torch.Tensor:
    """[trajectories, P]."""
    known, columns = source.description.parameters, []
    for name, trained in forecaster.parameters.items():
        if (found := find(name, known)) is None:
            raise UsageError(
                f"The model needs the parameter {name}. Read it with --parameters {name}."
            )
        if outside := [value for value in known[found] if not trained.low <= value <= trained.high]:
            message = (
                f"{name} is {outside[0]:g}, outside the training range {trained.low:g} to "
                f"{trained.high:g}."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        columns.append([trained.scaled(value) for value in known[found]])
    return torch.tensor(columns).reshape(len(columns), len(source.description.lengths)).T
