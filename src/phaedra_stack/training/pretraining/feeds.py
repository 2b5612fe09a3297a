"""Stores that a foundation model learns from, and that do not become its sources.

The model is told nothing of them: no names, parameters, statistics or time step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phaedra_ar import SequenceLayout
from phaedra_ar.batch import Batch
from phaedra_ar.configuration import PLACEHOLDER
from phaedra_ar.grid.holes import grid_mean
from phaedra_ar.grid.padding import per_channel
from phaedra_ar.networks.draft.drafter import Dynamics
from phaedra_ar.prior.stencil import LinearPrior
from phaedra_ar.step import DraftStep
from phaedra_data.sampling.splits import Span
from phaedra_stack.training.data.examples import Rng, StoreExamples
from phaedra_stack.training.surrogate.prior import plain_prior

PLACEHOLDERS = [f"{PLACEHOLDER}{number}" for number in range(4)]
MOST_FRAMES = 4
# How often the context has two to four frames.
_FRAME_SHARES = (0.2, 0.1, 0.7)
_CROPPED_SHARE, _STRIDED_SHARE = 0.25, 0.3
# Of the store's deviation. A flatter field than this is not stretched to a deviation of 1.
_LEAST_DEVIATION = 0.05


@dataclass
class UnnamedFeed:
    """Teaches reading the dynamics from a context of up to `MOST_FRAMES`, or a map.

    Any mirror image, change of sign, crop or longer step of such data is another equation.
    """

    examples: StoreExamples

    def step(self, network: Any, batch: Batch) -> DraftStep:
        return DraftStep(network.drafter, network.drafter.dynamics(batch.layout, batch.has_holes))

    def batch(self, spans: Sequence[Span], rngs: Sequence[Rng], shared: Rng) -> Batch:
        layout, task, rng = self.examples.layout, self.examples.task, shared
        count = int(rng.choice(MOST_FRAMES - 1, p=_FRAME_SHARES)) + 2 if task.in_time else 1
        frames, has_holes = (
            self._frames(spans, count, rng) if task.in_time else self.examples.frames.runs(spans)
        )
        frames, periodic = _moved(frames, layout.periodic, rng, crops=task.in_time)
        signs = frames.new_tensor(rng.choice([-1.0, 1.0], frames.shape[2]))
        frames = frames * per_channel(signs, layout.rank)
        if task.in_time:
            frames = _standardised(frames, count)
        names = [PLACEHOLDERS[i] for i in rng.permutation(len(PLACEHOLDERS))[: frames.shape[2]]]
        context, targets = task.posed(frames, count, len(layout.givens), ())
        parameters = frames.new_zeros(*targets.shape[:2], 0, *[1] * layout.rank)
        layout = replace(_anonymous(layout, names), periodic=periodic)
        return Batch(layout, context, targets, parameters, has_holes)

    def _frames(self, spans: Sequence[Span], count: int, rng: Rng) -> tuple[Tensor, bool]:
        """Takes `count` frames and the targets, one or two steps apart."""
        length = spans[0].stop - spans[0].start - MOST_FRAMES + count
        lengths, reach = self.examples.data.store.description.lengths, 2 * length - 1
        if rng.random() < _STRIDED_SHARE and reach <= min(lengths):
            starts = (min(span.start, lengths[span.trajectory] - reach) for span in spans)
            longer = [
                s._replace(start=a, stop=a + reach) for s, a in zip(spans, starts, strict=True)
            ]
            frames, has_holes = self.examples.frames.runs(longer)
            return frames[:, ::2], has_holes
        return self.examples.frames.runs([s._replace(stop=s.start + length) for s in spans])


@dataclass
class EquationFeed:
    """Teaches what fine-tuning will ask: to correct one equation's prior, from one frame.

    With more frames to read, a network would not need to learn any equation's terms.
    """

    examples: StoreExamples
    number: int

    @cached_property
    def names(self) -> list[str]:
        order = np.random.default_rng(self.number).permutation(len(PLACEHOLDERS))
        return [PLACEHOLDERS[i] for i in order[: len(self.examples.layout.variables)]]

    @cached_property
    def prior(self) -> LinearPrior:
        return plain_prior(self.examples)

    def batch(self, spans: Sequence[Span], rngs: Sequence[Rng], shared: Rng) -> Batch:
        batch = self.examples.batch(spans, rngs, augmented=False)
        layout = _anonymous(batch.layout, self.names)
        return replace(batch, layout=layout, parameters=batch.parameters[:, :, :0])

    def step(self, network: Any, batch: Batch) -> DraftStep:
        dynamics = Dynamics(batch.layout, self.prior, batch.has_holes, self.number)
        return DraftStep(network.drafter, dynamics)


def _anonymous(layout: SequenceLayout, names: list[str]) -> SequenceLayout:
    givens = tuple(names[: len(layout.givens)])
    return replace(layout, variables=tuple(names), givens=givens, parameters=(), source=None)


def _moved(
    frames: Tensor, periodic: Sequence[bool], rng: Rng, crops: bool
) -> tuple[Tensor, tuple[bool, ...]]:
    wraps, order = list(periodic), rng.permutation(len(periodic))
    cropped = crops and rng.random() < _CROPPED_SHARE
    for axis, size in enumerate(frames.shape[3:]):
        if cropped and rng.random() < 0.75:
            kept = size * 3 // 4
            frames = frames.narrow(3 + axis, int(rng.integers(size - kept + 1)), kept)
            wraps[axis] = False
    frames = frames.flip([3 + axis for axis in range(len(wraps)) if rng.random() < 0.5])
    return frames.permute(0, 1, 2, *(3 + order).tolist()), tuple(wraps[axis] for axis in order)


def _standardised(frames: Tensor, count: int) -> Tensor:
    """By each sample's context, as a forecast of an unknown source is."""
    context, rank = frames[:, :count], frames.ndim - 3
    mean = grid_mean(context, rank).mean(1, keepdim=True)
    variance = grid_mean((context - mean).square(), rank).mean(1, keepdim=True)
    return (frames - mean) / torch.clamp(variance.sqrt(), min=_LEAST_DEVIATION)
