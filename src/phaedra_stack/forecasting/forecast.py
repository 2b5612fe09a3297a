"""One forecast: the input checked against the training data, then predicted frame by frame."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice, tee
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from einops import rearrange

from phaedra_ar import PhaedraForCausalLM, deinterleave, interleave, member_quantiles, stock
from phaedra_data import DataWarning, Source
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.core.description import Channel
from phaedra_data.core.names import find
from phaedra_data.core.progress import progress
from phaedra_data.core.times import same_step
from phaedra_data.export.future import describe_future, with_members
from phaedra_data.export.writer import Field
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.matching import match, nearest, with_own_statistics
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.stores.channels import (
    ChannelCodec,
    Ids,
    one_channel,
    stack_channels,
    warn_of_clipping,
)

if TYPE_CHECKING:
    from phaedra_stack.forecasting.forecaster import Forecaster

MAX_STEPS, MAX_MEMBERS = 1_000_000, 1000
_NEVER_NEGATIVE = re.compile(r"(?:.*/)?(?:rho|density)(?:[/@].*)?", re.IGNORECASE)

# Decodes one channel of a predicted frame when it is asked for, as [members, H, W].
Frame = Callable[[Channel], np.ndarray]


class Forecast:
    """Channels go by the model's names and lie on its grid, until `fields` gives them back.

    Attributes:
        trained: The model's source that the first trajectory is most like.
        starts: Each trajectory's last context frame.
        description: What `fields` yields.
    """

    def __init__(
        self,
        forecaster: "Forecaster",
        source: Source,
        steps: int,
        start: int | None = None,
        members: int | None = None,
        seed: int = 0,
    ) -> None:
        if not 1 <= steps <= MAX_STEPS:
            raise UsageError(f"--steps is {steps}. Give a number from 1 to {MAX_STEPS:,}.")
        if (members is not None and not 1 <= members <= MAX_MEMBERS) or seed < 0:
            raise UsageError(f"Give --members from 1 to {MAX_MEMBERS:,}, and a --seed from 0.")
        self.forecaster, self.source, self.steps = forecaster, source, steps
        self.members, self.seed, given = members, seed, source.description
        self.match = match(forecaster.sources, given)
        self.trained, self.input_names = self.match.sources[0], self.match.names
        self._name_channels()
        self.starts = [self._checked_start(i, start) for i in range(len(given.lengths))]
        self._settle_time_step()
        self.codec = ChannelCodec(forecaster.tokenizer, self.trained.description)
        self.parameters = self._checked_parameters()
        outputs = given.only([self.input_names[channel.name] for channel in self.predicted])
        self.future = describe_future(outputs, self.starts, steps, self.trained.description)
        self.year = year_seconds(self.future) if self.trained.has_clock else None
        self.description = with_members(self.future, members) if members else self.future
        self.unfamiliar: set[int] = set()

    def _name_channels(self) -> None:
        trained, given = self.trained.description, self.source.description
        layout, ours = self.trained.layout, {c.name: c for c in trained.channels}
        self.channels = [ours[name] for name in layout.variables]
        self.givens = self.channels[: len(layout.givens)]
        self.predicted = self.channels[len(layout.givens) :]
        by_name = {channel.name: channel for channel in given.channels}
        theirs = {name: by_name[own] for name, own in self.input_names.items()}
        self.forced = any(
            not (trained.is_static(c) or given.is_static(theirs[c.name])) for c in self.givens
        )
        self.non_negative = {c.name for c in self.predicted if theirs[c.name].non_negative}

    def _checked_start(self, trajectory: int, start: int | None) -> int:
        given, context = self.source.description, self.forecaster.context
        length = given.lengths[trajectory]
        where = f"Trajectory {trajectory} ({given.origins[trajectory]})"
        frame = context - 1 if start is None else start + length * (start < 0)
        if not context - 1 <= frame < length:
            raise UsageError(
                f"{where} has {length} frames, and the model needs {context} that end at frame "
                f"{frame}. Give more frames, or another --start."
            )
        last = frame + self.steps * self.forced
        if last >= length:
            raise UsageError(
                f"{where} gives {', '.join(c.name for c in self.givens)} for {length - 1 - frame} "
                f"frames after the start, and the forecast has {self.steps}. Extend them, or ask "
                "for fewer --steps."
            )
        if gaps := [i for i in given.breaks(trajectory) if frame - context + 1 < i <= last]:
            raise UsageError(
                f"{where} has a gap in time before frame {gaps[0]}. Choose another --start."
            )
        return frame

    def _settle_time_step(self) -> None:
        """A snapshot fits sources of any time step. The first trajectory decides for all."""
        if len(self.match.sources) > 1:
            self.trained, _ = nearest(self.match.sources, self._context(0))
            step = self.trained.description.time_step or 1
            alike = [s for s in self.match.sources if same_step(s.description.time_step or 1, step)]
            self.match = replace(self.match, sources=alike)

    def _checked_parameters(self) -> dict[str, tuple[float, ...]]:
        known, found = self.source.description.parameters, {}
        for name in (name for trained in self.match.sources for name in trained.parameters):
            if (theirs := find(name, known)) is None:
                raise UsageError(
                    f"The model needs the parameter {name}. Read it with --parameters {name}."
                )
            (low, high), found[name] = self.forecaster.ranges[name], known[theirs]
            if outside := [value for value in found[name] if not low <= value <= high]:
                message = (
                    f"{name} is {outside[0]:g}, outside the training range {low:g} to {high:g}."
                )
                warnings.warn(message, DataWarning, stacklevel=2)
        return found

    def truth(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        field = self.source.field(trajectory, frame, self.input_names[name])
        return self.match.orientation.apply(field)

    def _context(self, trajectory: int) -> dict[str, np.ndarray]:
        """Each channel's frames [K, H, W]."""
        stop = self.starts[trajectory] + 1
        frames = range(stop - self.forecaster.context, stop)
        return {
            c.name: np.stack([self.truth(trajectory, frame, c.name) for frame in frames])
            for c in self.channels
        }

    def source_of(
        self, trajectory: int, context: dict[str, np.ndarray] | None = None
    ) -> TrainedSource:
        """A model of several sources takes an unfamiliar flow's statistics from its context."""
        if len(self.forecaster.sources) == 1:
            return self.trained
        context = context or self._context(trajectory)
        trained, familiar = nearest(self.match.sources, context)
        if familiar:
            return trained
        self.unfamiliar.add(trajectory)
        return with_own_statistics(trained, context)

    def frames(self, trajectory: int) -> Iterator[Frame]:
        """Each step's prediction. The holes stay those of the last context frame."""
        context = self._context(trajectory)
        trained = self.source_of(trajectory, context)
        codec, layout = replace(self.codec, description=trained.description), trained.layout
        holes = {name: np.isnan(fields[-1]) for name, fields in context.items()}
        past = [
            stack_channels([codec.encode(c, context[c.name][k]) for c in self.channels])
            for k in range(self.forecaster.context)
        ]
        model, copies = self.forecaster.model, self.members or 1
        prompt = interleave(stack_channels(list(past)), layout)[None].to(model.device)
        givens = tee(self._givens(trajectory, codec), copies * self.forced) or [None] * copies
        conditions = tee(self._conditions(trajectory, trained, np.stack([*holes.values()])), copies)
        rollouts = []
        for member in range(copies):
            inputs: dict[str, Any] = {
                "givens": givens[member],
                "quantiles": self._draws(trained, trajectory, member),
            }
            if isinstance(model, PhaedraForCausalLM):
                rollouts.append(model.frames_after(prompt, layout, conditions[member], **inputs))
            else:
                rollouts.append(stock.frames_after(model, prompt, layout, **inputs))
        for ids in islice(zip(*rollouts, strict=True), self.steps):
            streams = deinterleave(torch.cat(ids).cpu(), layout)
            members = [{n: x[m, 0].numpy() for n, x in streams.items()} for m in range(copies)]
            yield partial(self._decoded, codec, members, holes)

    def _givens(self, trajectory: int, codec: ChannelCodec) -> Iterator[torch.Tensor]:
        for frame in count(self.starts[trajectory] + 1):
            fields = ((c, self.truth(trajectory, frame, c.name)) for c in self.givens)
            ids = stack_channels([codec.encode(*pair) for pair in fields])
            sites = rearrange([ids[n] for n in self.trained.layout.streams], "S C h w -> 1 C h w S")
            yield torch.tensor(sites, device=self.forecaster.model.device)

    def _conditions(
        self, trajectory: int, trained: TrainedSource, holes: np.ndarray
    ) -> Iterator[torch.Tensor]:
        parameters = {name: values[trajectory] for name, values in self.parameters.items()}
        for seconds in self.future.times(trajectory):
            clock = (seconds, self.year) if self.year else None
            fields = trained.conditions(self.forecaster.ranges, parameters, clock, holes)
            yield fields[None].to(self.forecaster.model.device)

    def _draws(
        self, trained: TrainedSource, trajectory: int, member: int
    ) -> Iterator[list[torch.Tensor]] | None:
        if not self.members:
            return None
        digits = [len(stream.levels) for stream in self.codec.tokenizer.streams.values()]
        seed = np.random.default_rng([self.seed, trajectory, member]).integers(2**63)
        return member_quantiles(trained.noises, trained.layout, digits, int(seed))

    def _decoded(
        self, codec: ChannelCodec, members: Sequence[Ids], holes: Ids, channel: Channel
    ) -> np.ndarray:
        index = self.channels.index(channel)
        own = codec.description.channels[codec.description.channel_names.index(channel.name)]
        fields = np.stack(
            [codec.decode(own, one_channel(ids, index), holes[own.name]) for ids in members]
        )
        return np.maximum(fields, 0) if own.name in self.non_negative else fields

    def fields(self) -> Iterator[Field]:
        """Every predicted field, under the input's names and on its grid."""
        with progress("Forecasting", len(self.starts) * self.steps, unit="frame") as bar:
            for trajectory in range(len(self.starts)):
                first = trajectory * (self.members or 1)
                for step, frame in enumerate(self.frames(trajectory)):
                    for channel in self.predicted:
                        members = self.match.orientation.undo(frame(channel))
                        for number, values in enumerate(members, first):
                            yield number, step, self.input_names[channel.name], values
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
        messages = [
            f"{name} was forecast negative at {points:,} points. Variables declared with "
            "--non-negative are set to 0 there."
            for name, points in self.negative_points().items()
            if points
        ]
        if self.unfamiliar:
            messages.append(
                f"Trajectory {min(self.unfamiliar)} is unlike the model's training data, so its "
                "statistics were taken from its context frames. Fine-tune with train-ar --from."
            )
        for message in messages:
            warnings.warn(message, DataWarning, stacklevel=2)
