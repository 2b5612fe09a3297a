"""Windows of one store as the examples that a draft is trained and validated on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
import xarray as xr
from torch import Tensor
from torch.utils.data import ConcatDataset

from phaedra_ar import SequenceLayout
from phaedra_ar.grids import per_channel
from phaedra_ar.losses import Examples
from phaedra_data.sampling.splits import Span, Windows
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_stack.tasks import TASKS, Task
from phaedra_stack.training.decoded import DecodedFrames
from phaedra_stack.training.stores import LaidOutStore, step_lengths

Rng = np.random.Generator
# Evenly spread examples come in batches of about this many points.
_BATCH_POINTS = 2**18
# A run's first window comes this share of its length more often, up to a limit. Each later one
# gets a part of what the one before it does.
_EARLY_SHARE, _MOST_REPEATS, _FADING = 1 / 6, 8, 0.6


@dataclass
class StoreExamples:
    data: LaidOutStore
    frames: DecodedFrames
    task: Task
    context: int
    symmetries: Sequence[Symmetry] = ()
    _windows: dict[tuple[int, str], Windows] = field(default_factory=dict)

    @property
    def layout(self) -> SequenceLayout:
        return self.data.trained.layout

    @property
    def points(self) -> int:
        """Of one frame, with all its channels."""
        return self.data.store.description.frame_points

    @property
    def held_out(self) -> str:
        """The split to validate on: the training one where there is no other."""
        return "validation" if self.windows(1, "validation") else "train"

    def unhidden(self) -> "StoreExamples":
        """With whole frames for targets, which a fill's are not."""
        return self if self.task.in_time else replace(self, task=TASKS["map"])

    def windows(self, steps: int, split: str = "train") -> Windows:
        if (steps, split) not in self._windows:
            description = self.data.store.description
            spans = list(self.data.store.manifest.splits[split])
            if split != "train" and self.task.in_time:
                # Only the frames that are predicted need to be held out.
                spans = [span._replace(start=max(0, span.start - self.context)) for span in spans]
            if self.data.trained.takes_any_step:
                spans = [part for span in spans for part in self._between_gaps(span)]
                description = replace(description, coordinates=xr.Dataset())
            length = self.context + steps if self.task.in_time else 1
            self._windows[steps, split] = Windows(description, spans, length)
        return self._windows[steps, split]

    def with_starts(self, steps: int, split: str = "train") -> Sequence[Span]:
        """The windows, and after them the earliest ones again, if there are several runs.

        A run's first steps are rare, often the most violent, and part of every forecast from it.
        """
        windows = self.windows(steps, split)
        if len(self.data.store.description.lengths) < 2 or not self.task.in_time:
            return windows
        lengths = {run: run.stop - run.start - windows.frames for run in windows.runs}
        repeated = [
            run._replace(start=frame, stop=frame + windows.frames)
            for frame in range(_MOST_REPEATS)
            for run, last in lengths.items()
            if run.start == 0 and frame <= last
            for _ in range(round(min(_EARLY_SHARE * last, _MOST_REPEATS) * _FADING**frame))
        ]
        return cast(Any, ConcatDataset(cast(Any, [windows, repeated])))

    def _between_gaps(self, span: Span) -> list[Span]:
        description, usual = self.data.store.description, self.data.trained.time_step
        gaps = np.flatnonzero(np.isnan(step_lengths(description, span.trajectory, usual))) + 1
        ends = (span.start, *(int(i) for i in gaps if span.start < i < span.stop), span.stop)
        return [span._replace(start=start, stop=stop) for start, stop in pairwise(ends)]

    def most_steps(self, wanted: int, split: str) -> int:
        """The longest rollout, up to `wanted` steps, that the split has room for."""
        if not self.task.in_time:
            return 1
        runs = self.windows(1, split).runs
        return min(wanted, max((run.stop - run.start - self.context for run in runs), default=1))

    def batch(self, spans: Sequence[Span], rngs: Sequence[Rng], augmented: bool) -> Examples:
        """The same `rngs`, one for each span, give the same examples."""
        frames = self.frames.runs(spans)
        if augmented and self.symmetries:
            chosen = (self.symmetries[int(rng.integers(len(self.symmetries)))] for rng in rngs)
            frames = torch.stack(list(map(self._mirrored, frames, chosen)))
        context, targets = self.task.posed(frames, self.context, len(self.layout.givens), rngs)
        steps = targets.shape[1]
        parameters = frames.new_zeros(len(spans), steps, 0, *[1] * self.layout.rank)
        if self.layout.parameters:
            ends = [(s.trajectory, frame) for s in spans for frame in range(s.stop - steps, s.stop)]
            each = [self.data.trained.compact(self.data.conditions(*end, None)) for end in ends]
            parameters = torch.stack(each).unflatten(0, (-1, steps)).to(frames.device)
        return {"context": context, "targets": targets, "parameters": parameters}

    def _mirrored(self, run: Tensor, symmetry: Symmetry) -> Tensor:
        """Of [T, C, *grid]. A vector's components change sign about zero, not about their mean."""
        order, rank = self.data.order, self.layout.rank
        sources = [order.index(symmetry.sources[channel]) for channel in order]
        signs = np.array([symmetry.signs[channel] for channel in order])
        moved = run.flip([2 + axis for axis in symmetry.flips])
        moved = moved.permute(0, 1, *(2 + axis for axis in symmetry.order))
        if sources == sorted(sources) and (signs > 0).all():
            return moved
        mean, std = (moment.ravel() for moment in self.data.trained.moments)
        gain, offset = signs * std[sources] / std, (signs * mean[sources] - mean) / std
        gain, offset = per_channel(run.new_tensor(np.stack([gain, offset])), rank)
        return torch.addcmul(offset, moved[:, sources], gain)

    def spread_spans(self, count: int, steps: int, split: str, starts: bool = False) -> list[Span]:
        windows = (self.with_starts if starts else self.windows)(steps, split)
        count = max(1, min(count, len(windows)))
        return [windows[(2 * i + 1) * len(windows) // (2 * count)] for i in range(count)]

    def spread(
        self,
        count: int,
        steps: int = 1,
        split: str = "train",
        augmented: bool = False,
        starts: bool = False,
    ) -> Iterator[Examples]:
        """Up to `count` examples from all over a split, always the same ones."""
        spans = self.spread_spans(count, steps, split, starts)
        size = max(1, _BATCH_POINTS // (self.points * self.context))
        for first in range(0, len(spans), size):
            chosen = spans[first : first + size]
            rngs = [np.random.default_rng(first + i) for i in range(len(chosen))]
            yield self.batch(chosen, rngs, augmented)
