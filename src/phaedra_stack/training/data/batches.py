"""The endless series of batches that trains a draft. Batch `i` depends on `i` and the seed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from phaedra_ar.batch import Batch
from phaedra_ar.grid.patches import PATCH_SIDES, sites_of
from phaedra_ar.losses import rollout_loss
from phaedra_ar.step import DraftStep
from phaedra_data.sampling.mixture import Mixture
from phaedra_data.sampling.splits import Span
from phaedra_stack.training.data.examples import Rng, StoreExamples

# The last part of a training runs on the model's own rollouts, of this many steps.
ROLLOUTS_FROM, ROLLOUT_STEPS = 0.8, 3
# Near the mean, in deviations. It is the unit of `context_noise`.
AMPLITUDE_LEVEL = 20 / 1023
_SITES_IN_A_BATCH, _LARGEST_BATCH = 1024, 8
# Where a store exceeds the cache, a window is trained on about this often for each channel that it
# has. Decoding then adds about a third to a step.
_REUSE = 4


def batch_size_for(sizes: Sequence[Sequence[int]]) -> int:
    """Small batches learn most in a given time, until a step's fixed costs outweigh them."""
    return min(_LARGEST_BATCH, math.ceil(_SITES_IN_A_BATCH / max(map(sites_of, sizes))))


class Feed(Protocol):
    """Makes batches of one store's `examples`, and the step that suits each."""

    @property
    def examples(self) -> StoreExamples: ...

    def batch(self, spans: Sequence[Span], rngs: Sequence[Rng], shared: Rng) -> Batch:
        """Each span has one of the `rngs`. All processes draw the same from `shared`."""

    def step(self, network: Any, batch: Batch) -> DraftStep: ...


@dataclass(frozen=True)
class SourceFeed:
    """Feeds a store that becomes one of the model's sources."""

    examples: StoreExamples

    def batch(self, spans: Sequence[Span], rngs: Sequence[Rng], shared: Rng) -> Batch:
        return self.examples.batch(spans, rngs, augmented=True)

    def step(self, network: Any, batch: Batch) -> DraftStep:
        return self.examples.step(network, batch)


class Batches(Dataset[int]):
    """Its items are their own numbers, and `collate` makes the batch, which is of one store.

    Attributes:
        share_done: Tells how much of the training is over.
    """

    share_done: Callable[[], float]

    def __init__(
        self,
        feeds: Sequence[Feed],
        weights: Sequence[float] | None,
        seed: int,
        batch: int,
        noise: float,
    ) -> None:
        """Without `weights` the stores count by their sizes, and all have the same batch size."""
        self.feeds, self.weights, self.seed, self.batch = feeds, weights, seed, batch
        self.noise, self.windows = noise, cache(self._windows)
        sites = [sites_of(feed.examples.size) for feed in feeds]
        # In pretraining, a large grid takes fewer samples, or it would take most of the time.
        self.shares = [min(sites) / count if weights else 1 for count in sites]

    def __getitem__(self, index: int) -> int:
        return index

    def _windows(self, steps: int) -> tuple[Mixture, list[Sequence[Span]]]:
        each = [feed.examples for feed in self.feeds]
        windows = [one.with_starts(one.most_steps(steps, "train")) for one in each]
        sizes = list(map(len, windows))
        return Mixture(sizes, self.weights, self.seed, self.batch, bool(self.weights)), windows

    def collate(self, indices: list[int]) -> dict[str, Any]:
        shared = np.random.default_rng([self.seed, indices[0] // self.batch, 1])
        steps = ROLLOUT_STEPS if self.share_done() > ROLLOUTS_FROM else 1
        mixture, windows = self.windows(steps)
        member = mixture[indices[0]][0]
        feed, indices = self.feeds[member], indices[: math.ceil(len(indices) * self.shares[member])]
        rngs = [np.random.default_rng([self.seed, index]) for index in indices]
        if feed.examples.streams:
            drawn = [index * mixture.counts[member] // mixture.counts.sum() for index in indices]
            spans = list(map(partial(self._cached_span, feed.examples, steps), drawn, rngs))
        else:
            spans = [windows[member][mixture[index][1]] for index in indices]
        batch = feed.batch(spans, rngs, shared)
        if self.noise:
            batch = replace(batch, context=self._noisy(batch, rngs))
        shape = (batch.targets.shape[1], batch.layout.rank)
        offsets = shared.integers(PATCH_SIDES[batch.layout.rank], size=shape).tolist()

        def objective(network: Any) -> Tensor:
            return rollout_loss(replace(feed.step(network, batch), offsets=iter(offsets)), batch)

        return {"objective": objective}

    def _cached_span(self, examples: StoreExamples, steps: int, drawn: int, rng: Rng) -> Span:
        """Draws from the stretches that were decoded last, which a new one joins now and then."""
        frames, context = examples.frames, examples.context
        length = max(1, min(4 * context, frames.capacity // 4 - context))
        order = _shuffled(math.ceil(len(examples.windows(1)) / length), self.seed)
        reuse = _REUSE * len(examples.layout.variables) * examples.crops_a_frame
        newest = drawn // (reuse * length)
        held = max(1, frames.capacity // (length + context + ROLLOUT_STEPS + frames.block) // 2)
        stretch = order[int(rng.integers(max(0, newest + 1 - held), newest + 1)) % len(order)]
        windows = examples.windows(examples.most_steps(steps, "train"))
        return windows[int((stretch + rng.random()) / len(order) * len(windows))]

    def _noisy(self, batch: Batch, rngs: Sequence[Rng]) -> Tensor:
        """Adds noise to the means of the context's patches of four points a side."""
        context = batch.context.clone()
        predicted, size = context[:, :, len(batch.layout.givens) :], context.shape[3:]
        coarse = (math.prod(predicted.shape[1:3]), *(math.ceil(points / 4) for points in size))
        noise = torch.from_numpy(np.stack([rng.standard_normal(coarse) for rng in rngs]))
        noise = F.interpolate(noise.to(context), size).view_as(predicted)
        predicted += self.noise * AMPLITUDE_LEVEL * noise
        return context


@cache
def _shuffled(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)
