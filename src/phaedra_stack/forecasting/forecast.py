"""One forecast: where each trajectory starts, and the frames that follow."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee
from operator import itemgetter
from typing import Any

import numpy as np

from phaedra_ar.batch import Conditions
from phaedra_data import DataWarning, Source
from phaedra_data.core.calendar_fields import valid_times, year_seconds
from phaedra_data.core.progress import progress
from phaedra_data.core.times import same_step
from phaedra_data.export.future import describe_future, lead_spans, with_members
from phaedra_data.export.writer import Field
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.inputs import Frame, MatchedInput
from phaedra_stack.forecasting.matching import nearest
from phaedra_stack.forecasting.schedule import Step, step_counts, steps_to
from phaedra_stack.forecasting.stepping import batch_rows, stepped
from phaedra_stack.surrogate.sampling import Sampling
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.source import State, TrainedSource
from phaedra_stack.training.data.layouts import step_lengths

MAX_STEPS = 1_000_000
# Runs that are stepped together and handed out in turn keep up to this many values waiting.
_WAITING_VALUES = 2**25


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
        temperature: float = 1.0,
        top_p: float = 1.0,
    ) -> None:
        super().__init__(
            forecaster, source, "forecast", members, seed, Sampling(temperature, top_p)
        )
        given, self.state = self.source.description, _checked_state(forecaster, state)
        self.leads = None if leads is None else lead_spans(given, leads)
        self.steps = _checked_steps(steps, self.leads)
        static = [c for c in self.givens if self.trained.description.is_static(c)]
        static += [
            c for c in self.givens if c not in static and given.is_static(self.theirs[c.name])
        ]
        self.static, self.givens_change = static, len(static) < len(self.givens)
        self.forced = self.givens_change or bool(self.trained.forcing_series)
        if self.forced and leads is not None:
            raise UsageError(
                "This model's givens change, so it steps to their times. Use $steps for $leads.",
                steps=...,
                leads=...,
            )
        self.context_frames = self.trained.context
        if not self.trained.is_known and start is not None:
            # An unknown source is read from as many frames as there are, if that is two or more.
            self.context_frames = max(2, min(self.context_frames, start % max(given.lengths) + 1))
        elif self.trained.chose_context:
            ends = (n - 1 if start is None else start % n for n in given.lengths)
            self.context_frames = min(self.context_frames, min(ends) + 1)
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
        self._begun: dict[int, Iterator[np.ndarray]] = {}

    def warn(self, prefix: str = "") -> None:
        if self.trained.is_known and self.context_frames < self.trained.context:
            message = (
                f"{prefix}The forecast starts from {self.context_frames} of the "
                f"{self.trained.context} frames that the model was trained to see, and is less "
                "exact for that. Give more frames up to $start."
            )
            warnings.warn(DataWarning(message, start=...), stacklevel=2)
        super().warn(prefix)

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
            names = [*(c.name for c in self.givens), *self.trained.forcing_series]
            raise UsageError(
                f"{where} gives {', '.join(names)} for {length - 1 - frame} "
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
            counts = step_counts(intervals, self.trained, self.leads is None)
        if sum(counts) > MAX_STEPS:
            raise UsageError(
                f"That takes over {MAX_STEPS:,} steps. Ask for nearer $leads.", leads=...
            )
        return steps_to(times, intervals, counts)

    def _start(self, trajectory: int) -> tuple[np.ndarray, TrainedSource]:
        context = self._context(trajectory)
        empty = np.isnan(context).reshape(*context.shape[:2], -1).all(2)
        for frame, c in np.argwhere(empty)[-1:]:
            number = self.starts[trajectory] + 1 - len(context) + frame
            raise UsageError(
                f"Frame {number} of trajectory {trajectory} is empty: {self.channels[c].name} has "
                "no value there to forecast from. Choose another $start, or fill the frame.",
                start=...,
            )
        return context, self.source_for(trajectory, self._by_name(context))

    def conditions(
        self, trajectories: Sequence[int], trained: TrainedSource, holes: np.ndarray
    ) -> Iterator[Conditions]:
        """Those of each step of runs that are stepped together."""
        given = self.source.description
        gaps = np.array([np.diff(given.times(i)[: self.starts[i] + 1][-2:]) for i in trajectories])
        shifts = np.zeros(len(trajectories))
        if self.year:
            # In a set of forecasts the times are leads, and the clocks need dates.
            shifts += [
                valid_times(self.future, i)[0] - self.future.times(i)[0] for i in trajectories
            ]
        for number, steps in enumerate(zip(*map(self._schedule, trajectories), strict=True), 1):
            times, lengths, _ = np.transpose(steps)
            gaps, givens = np.column_stack([gaps[:, -1:], lengths]), None
            values = self.parameters_of(
                trained, [(i, self.starts[i] + number) for i in trajectories]
            )
            if self.givens_change:
                fields = [
                    self.read(i, [self.starts[i] + number], self.givens) for i in trajectories
                ]
                givens = trained.standardised(np.concatenate(fields), slice(len(self.givens)))
            yield Conditions(
                trained.conditions(values, times + shifts, gaps, holes, self.year), givens
            )

    def _together(self, first: int, most: int) -> tuple[range, Iterator[np.ndarray]]:
        """Steps trajectory `first` with those after it that take the same source and steps.

        Returns:
            Those trajectories, and each wanted step's [runs, members, predicted, *grid].
        """
        context, trained = self._start(first)
        contexts, even = [context], self.leads is not None or not trained.takes_any_step
        most = min(most, batch_rows(self) // (self.members or 1)) if even else 1
        for trajectory in range(first + 1, min(first + most, len(self.starts))):
            context, other = self._start(trajectory)
            if other is not trained:
                break
            contexts.append(context)
        runs, context = range(first, first + len(contexts)), np.stack(contexts)
        conditions = self.conditions(runs, trained, np.isnan(context[:, -1]))
        seeds = [seed for trajectory in runs for seed in self.member_seeds(trajectory)]
        steps = stepped(self, trained, context, conditions, seeds, self.state, self.givens_change)
        pairs = zip(self._schedule(first), steps, strict=True)
        return runs, (values for step, values in pairs if step.wanted)

    def frames(self, trajectory: int) -> Iterator[Frame]:
        """Each wanted step's prediction. The holes stay those of the last context frame."""
        if trajectory not in self._begun:
            values = self.steps * self.trained.description.frame_points * (self.members or 1)
            runs, steps = self._together(trajectory, _WAITING_VALUES // values)
            copies = enumerate(tee(steps, len(runs)))
            self._begun = {runs[row]: map(itemgetter(row), own) for row, own in copies}
        return map(self.as_frame, self._begun.pop(trajectory))

    def fields(self) -> Iterator[Field]:
        """Every predicted field and static given, under the input's names and on its grid."""
        for trajectory, start in enumerate(self.starts):
            for name in (self.input_names[channel.name] for channel in self.static):
                field = self.source.field(trajectory, start, name)
                yield trajectory * (self.members or 1), 0, name, field
        runs = range(0)
        with progress("Forecasting", len(self.starts) * self.steps, unit="frame") as bar:
            while runs.stop < len(self.starts):
                runs, steps = self._together(runs.stop, len(self.starts))
                for step, values in enumerate(steps):
                    for trajectory, members in zip(runs, values, strict=True):
                        frame = self.as_frame(members)
                        yield from self.written(frame, trajectory, step, self.input_names)
                    bar.update(len(runs))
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
