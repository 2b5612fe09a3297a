"""Windows of one store as the examples that a surrogate is trained and validated on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
import xarray as xr
from torch import Tensor
from torch.utils.data import ConcatDataset

from phaedra_ar import SequenceLayout
from phaedra_ar.batch import Batch
from phaedra_ar.grid.padding import per_channel, windowed
from phaedra_ar.step import DraftStep
from phaedra_data.sampling.splits import Span, Windows
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.decoding import tokenizer_of
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.tasks import TASKS, Task
from phaedra_stack.training.data.crops import Crops
from phaedra_stack.training.data.decoded import DecodedFrames
from phaedra_stack.training.data.layouts import LaidOutStore, Request, step_lengths

Rng = np.random.Generator
FEWEST_EXAMPLES = 8
# Evenly spread examples come in batches of about this many points.
_BATCH_POINTS = 2**18
# A run's first window comes this share of its length more often, up to a limit. Each later one
# gets a part of what the one before it does.
_EARLY_SHARE, _MOST_REPEATS, _FADING = 1 / 6, 8, 0.6


@dataclass
class StoreExamples:
    """Gives `crops` of the frames where these are too large."""

    data: LaidOutStore
    frames: DecodedFrames
    task: Task
    symmetries: Sequence[Symmetry] = ()
    crops: Crops | None = None
    token_patch: Sequence[int] = ()
    _windows: dict[tuple[int, str], Windows] = field(default_factory=dict)
    _with_starts: dict[tuple[int, str], Sequence[Span]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: LaidOutStore, request: Request, cached_bytes: int, mirrors: Sequence[Symmetry]
    ) -> "StoreExamples":
        # All of a steady problem's field bears on each point, and ids are trained on whole.
        may_crop = request.drafts and request.task.reads_predicted
        crops = (
            Crops.of(data.store.description.grid, request.tokenizer.device) if may_crop else None
        )
        # A draft learns from decoded fields, so its stores may have tokenizers of their own.
        is_shared = data.store.fingerprint == request.tokenizer.fingerprint
        decoder = request.tokenizer if is_shared else tokenizer_of(data.store, None)
        frames = DecodedFrames(data, decoder, cached_bytes)
        patch = request.tokenizer.patch_shape(data.trained.layout.rank)
        examples = cls(data, frames, request.task, mirrors, crops, patch)
        if not examples.windows(1):
            raise UsageError(
                f"The training split of {data.store.path} has no {examples.context + 1} evenly "
                "spaced frames in a row. Use a smaller $context, or encode longer trajectories.",
                context=...,
            )
        return examples

    @property
    def layout(self) -> SequenceLayout:
        return self.data.trained.layout

    @property
    def context(self) -> int:
        return self.data.trained.context

    @property
    def size(self) -> tuple[int, ...]:
        """The grid of an example."""
        return self.crops.size if self.crops else self.data.store.description.grid.size

    @property
    def points(self) -> int:
        """Those of one frame of an example, with all its channels."""
        return len(self.layout.variables) * math.prod(self.size)

    @property
    def crops_a_frame(self) -> int:
        return self.uncropped().points // self.points

    @property
    def streams(self) -> bool:
        """Whether drawing from all windows at once would take more decoding than training."""
        return self.frames.streams or self.crops_a_frame > 2

    @cached_property
    def held_out(self) -> str:
        """The split to validate on: the training one, unless the other has values to score."""
        if not self.windows(1, "validation"):
            return "train"
        spans = self.spread_spans(max(1, 2**18 // self.uncropped().points), 1, "validation")
        ends = (self.frames.runs([span])[0][0, -2:, self.data.trained.predicted] for span in spans)
        return "validation" if any((~x.isnan()).all(0).any() for x in ends) else "train"

    def of_source(self, trained: TrainedSource) -> "StoreExamples":
        return replace(self, data=replace(self.data, trained=trained))

    def laid_out(self, data: LaidOutStore) -> "StoreExamples":
        """The same decoded frames, with other conditions or a shorter context."""
        return replace(self, data=data, _windows={}, _with_starts={})

    def with_context(self, frames: int) -> "StoreExamples":
        return self.laid_out(replace(self.data, trained=replace(self.data.trained, context=frames)))

    @cached_property
    def areas(self) -> Tensor | None:
        """Each point's share of the globe, over the mean of those."""
        grid = self.data.store.description.grid
        if (areas := grid.cell_areas()) is None:
            return None
        each = torch.tensor(np.broadcast_to(areas, grid.size), dtype=torch.float32).nan_to_num()
        return (each / each.mean()).to(self.frames.codec.tokenizer.device)

    def uncropped(self) -> "StoreExamples":
        return replace(self, crops=None)

    def unhidden(self) -> "StoreExamples":
        """With whole frames for targets, which a fill's are not."""
        return self if self.task.in_time else replace(self, task=TASKS["map"])

    def count_for(self, points: int) -> int:
        """How many whole examples have these points. Very large ones must also fit in the cache."""
        fewest = min(FEWEST_EXAMPLES, self.frames.capacity // (4 * (self.context + 1)))
        return max(1, fewest, points // self.uncropped().points)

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
        if (steps, split) in self._with_starts:
            return self._with_starts[steps, split]
        lengths = {run: run.stop - run.start - windows.frames for run in windows.runs}
        repeated = [
            run._replace(start=frame, stop=frame + windows.frames)
            for frame in range(_MOST_REPEATS)
            for run, last in lengths.items()
            if run.start == 0 and frame <= last
            for _ in range(round(min(_EARLY_SHARE * last, _MOST_REPEATS) * _FADING**frame))
        ]
        joined: Any = ConcatDataset(cast(Any, [windows, repeated]))
        return self._with_starts.setdefault((steps, split), joined)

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

    def batch(self, spans: Sequence[Span], rngs: Sequence[Rng], augmented: bool) -> Batch:
        """The same `rngs`, one for each span, give the same examples."""
        count, window = len(self.layout.givens), self.crops.window(rngs[0]) if self.crops else ()
        if augmented and self.symmetries:
            frames, has_holes = self.frames.runs(spans)
            chosen = (self.symmetries[int(rng.integers(len(self.symmetries)))] for rng in rngs)
            frames = torch.stack(
                [
                    windowed(self._mirrored(*pair), window)
                    for pair in zip(frames, chosen, strict=True)
                ]
            )
        else:
            frames, has_holes = self.frames.runs(spans, window)
        context, targets = self.task.posed(frames, self.context, count, rngs)
        if self.crops:
            targets = self.crops.without_margins(targets, window, count)
        steps = targets.shape[1]
        ends = [(s.trajectory, frame) for s in spans for frame in range(s.stop - steps, s.stop)]
        parameters = self.data.conditions(ends).unflatten(0, (len(spans), steps))
        if self.data.trained.conditions.clock_names:
            parameters = parameters[..., *self.token_window(window)]
        parameters = parameters.to(frames.device, non_blocking=True)
        has_holes |= self.task.name == "fill"
        areas = None if self.areas is None else self.areas[window]
        return Batch(self.layout, context, targets, parameters, has_holes, window, areas)

    def token_window(self, window: Sequence[slice]) -> list[slice]:
        """The sites of the model's tokenizer that cover a crop."""
        pairs = zip(window, self.token_patch, strict=False)
        return [slice(part.start // side, math.ceil(part.stop / side)) for part, side in pairs]

    def step(self, network: Any, batch: Batch) -> DraftStep:
        """The draft's step for one of these batches."""
        trained, dynamics = (
            self.data.trained,
            network.drafter.dynamics(batch.layout, batch.has_holes),
        )
        if batch.window:
            corner = [part.start for part in self.token_window(batch.window)]
            prior = dynamics.prior.cropped(batch.window, trained.conditions.day_offset(corner))
            dynamics = dynamics._replace(prior=prior)
        return DraftStep(network.drafter, dynamics, trained.physics, trained.envelope)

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

    def random_spans(self, count: int, steps: int, split: str, rng: Rng) -> list[Span]:
        """Where decoding is slow, they come from a few windows that stay in the cache."""
        few = max(1, min(2**22 // self.uncropped().points, self.frames.capacity) // 16)
        spans = (
            self.spread_spans(few, steps, split) if self.streams else self.with_starts(steps, split)
        )
        return [spans[int(place)] for place in rng.integers(len(spans), size=count)]

    def spread(
        self,
        count: int,
        steps: int = 1,
        split: str = "train",
        augmented: bool = False,
        starts: bool = False,
    ) -> Iterator[Batch]:
        """Up to `count` examples from all over a split, always the same ones."""
        spans = self.spread_spans(count, steps, split, starts)
        size = max(1, _BATCH_POINTS // (self.points * self.context))
        for first in range(0, len(spans), size):
            chosen = spans[first : first + size]
            rngs = [np.random.default_rng(first + i) for i in range(len(chosen))]
            yield self.batch(chosen, rngs, augmented)
