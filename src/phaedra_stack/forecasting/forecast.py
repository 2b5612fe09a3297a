"""One forecast: where each trajectory starts, and the frames that follow."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phaedra_ar.rollouts import State
from phaedra_data import Source
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.core.progress import progress
from phaedra_data.core.times import same_step
from phaedra_data.export.future import describe_future, lead_spans, with_members
from phaedra_data.export.writer import Field
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.inputs import Frame, MatchedInput
from phaedra_stack.forecasting.matching import nearest
from phaedra_stack.forecasting.schedule import Step, step_counts, steps_to
from phaedra_stack.forecasting.stepping import Inputs, Stepping
from phaedra_stack.training.stores import step_lengths
from phaedra_stack.training.trained import TrainedModel

MAX_STEPS = 1_000_000


class Forecast(MatchedInput):
    """A model of uneven times steps to the input's own times, as far as there are any.

    Attributes:
        starts: Each trajectory's last context frame.
        description: What `fields` yields.
    """

    def __init__(
        self,
        forecaster: TrainedModel,
        source: Source,
        steps: int | None = None,
        start: int | None = None,
        members: int | None = None,
        seed: int = 0,
        state: str | None = None,
        leads: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(forecaster, source, "forecast", members, seed)
        given, self.state = self.source.description, _checked_state(forecaster, state)
        self.leads = None if leads is None else lead_spans(given, leads)
        self.steps = _checked_steps(steps, self.leads)
        static = [c for c in self.givens if self.trained.description.is_static(c)]
        static += [
            c for c in self.givens if c not in static and given.is_static(self.theirs[c.name])
        ]
        self.static, self.forced = static, len(static) < len(self.givens)
        if self.forced and leads is not None:
            raise UsageError(
                "This model's givens change, so it steps to their times. Use $steps for $leads.",
                steps=...,
                leads=...,
            )
        self.context_frames = forecaster.context_of(self.trained)
        if self.trained.layout.source is None and start is not None:
            # An unknown source is read from as many frames as there are, if that is two or more.
            self.context_frames = max(2, min(self.context_frames, start % max(given.lengths) + 1))
        self.starts = [self._checked_start(i, start) for i in range(len(given.lengths))]
        self._settle_time_step()
        written = given.only([self.input_names[c.name] for c in (*self.predicted, *static)])
        self.future = describe_future(
            *(written, self.starts, self.steps, self.trained.description),
            model=forecaster.name,
            leads=leads,
            static=[self.input_names[channel.name] for channel in static],
            recorded=self.trained.takes_any_step,
        )
        self.year = year_seconds(self.future) if self.trained.has_clock else None
        self.description = with_members(self.future, members) if members else self.future
        for trajectory in range(len(self.starts)):
            self._schedule(trajectory)

    def gaps(self, trajectory: int) -> list[int]:
        """The input's frames that the model cannot reach in a step from the one before."""
        given = self.source.description
        if not self.trained.takes_any_step:
            return given.breaks(trajectory)
        lengths = step_lengths(given, trajectory, self.trained.time_step)
        return (np.flatnonzero(np.isnan(lengths)) + 1).tolist()

    def _checked_start(self, trajectory: int, start: int | None) -> int:
        given, context = self.source.description, self.context_frames
        length = given.lengths[trajectory]
        where = f"Trajectory {trajectory} ({given.origins[trajectory]})"
        frame = context - 1 if start is None else start + length * (start < 0)
        if not context - 1 <= frame < length:
            raise UsageError(
                f"{where} has {length} frames, and the model needs {context} that end at frame "
                f"{frame}. Give more frames, or another $start.",
                start=...,
            )
        last = frame + self.steps * self.forced
        if last >= length:
            raise UsageError(
                f"{where} gives {', '.join(c.name for c in self.givens)} for {length - 1 - frame} "
                f"frames after the start, and the forecast has {self.steps}. Extend them, or ask "
                "for fewer $steps.",
                steps=...,
            )
        if gaps := [i for i in self.gaps(trajectory) if frame - context + 1 < i <= last]:
            raise UsageError(
                f"{where} has a gap in time before frame {gaps[0]}. Choose another $start.",
                start=...,
            )
        return frame

    def _settle_time_step(self) -> None:
        """A snapshot fits sources of any time step. The first trajectory decides for all."""
        if len(self.match.sources) > 1:
            self.trained, _ = nearest(self.match.sources, self._by_name(self._context(0)))
            alike = [
                s for s in self.match.sources if same_step(s.time_step, self.trained.time_step)
            ]
            self.match = replace(self.match, sources=alike)

    def _context(self, trajectory: int) -> np.ndarray:
        stop = self.starts[trajectory] + 1
        return self.read(trajectory, range(stop - self.context_frames, stop), self.channels)

    def _by_name(self, context: np.ndarray) -> dict[str, np.ndarray]:
        return {channel.name: context[:, c] for c, channel in enumerate(self.channels)}

    def source_of(self, trajectory: int) -> TrainedSource:
        return self.source_for(trajectory, self._by_name(self._context(trajectory)))

    def _schedule(self, trajectory: int) -> Iterator[Step]:
        times, given = self.future.times(trajectory), self.source.description
        intervals, counts = np.full(self.steps, self.trained.time_step), [1] * self.steps
        if self.leads is not None:
            intervals = np.diff(self.leads, prepend=0)
        elif self.trained.takes_any_step and given.time_step:
            intervals = np.diff(times, prepend=given.times(trajectory)[self.starts[trajectory]])
        if self.leads is not None or (self.trained.takes_any_step and not self.forced):
            counts = step_counts(
                intervals, self.trained, self.forecaster.ranges, self.leads is None
            )
        if sum(counts) > MAX_STEPS:
            raise UsageError(
                f"That takes over {MAX_STEPS:,} steps. Ask for nearer $leads.", leads=...
            )
        return steps_to(times, intervals, counts)

    def _inputs(
        self, trajectory: int, trained: TrainedSource, holes: np.ndarray
    ) -> Iterator[Inputs]:
        start, parameters = self.starts[trajectory], self.parameters_of(trajectory)
        gaps = np.diff(self.source.description.times(trajectory)[: start + 1][-2:]).tolist()
        for frame, step in enumerate(self._schedule(trajectory), start + 1):
            clock, gaps = (step.time, self.year) if self.year else None, [*gaps[-1:], step.length]
            conditions = trained.conditions(self.forecaster.ranges, parameters, clock, holes, gaps)
            givens = self.read(trajectory, [frame], self.givens)[0] if self.forced else None
            yield Inputs(conditions, givens)

    def frames(self, trajectory: int) -> Iterator[Frame]:
        """Each wanted step's prediction. The holes stay those of the last context frame."""
        context = self._context(trajectory)
        trained = self.source_for(trajectory, self._by_name(context))
        seeds = [self.member_seed(trajectory, member) for member in range(self.members or 0)]
        stepped = Stepping(self, trained, context, seeds, self.state).frames(
            self._inputs(trajectory, trained, np.isnan(context[-1]))
        )
        for step, members in zip(self._schedule(trajectory), stepped, strict=False):
            if step.wanted:
                yield self.as_frame(members)

    def fields(self) -> Iterator[Field]:
        """Every predicted field and static given, under the input's names and on its grid."""
        with progress("Forecasting", len(self.starts) * self.steps, unit="frame") as bar:
            for trajectory, start in enumerate(self.starts):
                first = trajectory * (self.members or 1)
                for name in (self.input_names[channel.name] for channel in self.static):
                    yield first, 0, name, self.source.field(trajectory, start, name)
                for step, frame in enumerate(self.frames(trajectory)):
                    yield from self.written(frame, trajectory, step, self.input_names)
                    bar.update()
        self.warn()


def _checked_steps(steps: int | None, leads: np.ndarray | None) -> int:
    if leads is not None and steps in (None, len(leads)):
        return len(leads)
    if steps is None or leads is not None:
        raise UsageError("Say how far to forecast, with $steps or $leads.", steps=..., leads=...)
    if not 1 <= steps <= MAX_STEPS:
        raise UsageError(f"$steps is {steps}. Give a number from 1 to {MAX_STEPS:,}.", steps=...)
    return steps


def _checked_state(forecaster: TrainedModel, state: str | None) -> State | None:
    if state is None:
        return None
    if (typed := state.strip().lower()) not in list(State):
        raise UsageError(f"$state is unknown. Use {' or '.join(State)}.", state=state)
    if typed == State.FIELDS and not forecaster.drafts:
        raise UsageError(
            "This model reads ids, and has no fields to hand on. Leave out $state, or train a new "
            "one with $preset.",
            state=...,
            preset="small",
        )
    return State(typed)
