"""The endless series of batches that trains a draft. Batch `i` depends on `i` and the seed."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.data import Dataset

from phaedra_ar.losses import Examples
from phaedra_ar.networks.patches import PATCH_SIDES
from phaedra_data.sampling.mixture import Mixture
from phaedra_stack.errors import UsageError
from phaedra_stack.training.examples import Rng, StoreExamples
from phaedra_stack.training.unnamed import LawExamples, UnnamedExamples

# The last part of a training runs on the model's own rollouts, of this many steps.
ROLLOUT_STEPS, ROLLOUTS_FROM = 3, 0.8
# Near the mean, in deviations. It is the unit of `context_noise`.
AMPLITUDE_LEVEL = 20 / 1023
_SITES_IN_A_BATCH, _LARGEST_BATCH = 1024, 8
# The share of each kind of store. Those of one kind count alike, whatever their sizes.
_PRETRAINING = {StoreExamples: 0.34, UnnamedExamples: 0.3, LawExamples: 0.36}


def sites_of(size: Sequence[int]) -> int:
    return math.prod(math.ceil(points / PATCH_SIDES[len(size)]) for points in size)


def batch_size_for(sizes: Sequence[Sequence[int]]) -> int:
    """Small batches learn most in a given time, until a step's fixed costs outweigh them."""
    return min(_LARGEST_BATCH, math.ceil(_SITES_IN_A_BATCH / max(map(sites_of, sizes))))


class Batches(Dataset[int]):
    """Its items are their own numbers, and `collate` makes the batch, which is of one store.

    Attributes:
        share_done: Tells how much of the training is over.
    """

    share_done: Callable[[], float]

    def __init__(
        self,
        named: Sequence[StoreExamples],
        unnamed: Sequence[UnnamedExamples],
        seed: int,
        batch: int,
        noise: float,
    ) -> None:
        self.stores: list[StoreExamples | UnnamedExamples] = [*named, *unnamed]
        self.seed, self.batch, self.noise = seed, batch, noise
        for examples in named:
            check_has_windows(examples)
        counts = Counter(map(type, self.stores))
        weights = [_PRETRAINING[type(one)] / counts[type(one)] for one in self.stores]
        # In pretraining, a large grid takes fewer samples, or it would take most of the time.
        grids = [
            one.data.store.description.grid for one in (*named, *(u.examples for u in unnamed))
        ]
        sites = [sites_of(grid.size) for grid in grids]
        self.shares = [min(sites) / count if unnamed else 1 for count in sites]
        self.mixtures = {}
        for wanted in (1, ROLLOUT_STEPS):
            steps = [examples.most_steps(wanted, "train") for examples in self.stores]
            windows = [store.with_starts(n) for store, n in zip(self.stores, steps, strict=True)]
            sizes = list(map(len, windows))
            mixture = Mixture(sizes, weights if unnamed else None, seed, batch, bool(unnamed))
            self.mixtures[wanted] = mixture, windows

    def __getitem__(self, index: int) -> int:
        return index

    def collate(self, indices: list[int]) -> dict[str, Any]:
        mixture, windows = self.mixtures[ROLLOUT_STEPS if self.share_done() > ROLLOUTS_FROM else 1]
        indices = indices[: math.ceil(len(indices) * self.shares[mixture[indices[0]][0]])]
        drawn = [mixture[index] for index in indices]
        spans, store = [windows[member][item] for member, item in drawn], self.stores[drawn[0][0]]
        rngs = [np.random.default_rng([self.seed, index]) for index in indices]
        # Every process draws the same from this one.
        shared = np.random.default_rng([self.seed, indices[0] // self.batch, 1])
        if isinstance(store, UnnamedExamples):
            examples, layout = store.disguised(spans, shared)
        else:
            examples, layout = store.batch(spans, rngs, augmented=True), store.layout
        shape = (examples["targets"].shape[1], layout.rank)
        examples["offsets"] = shared.integers(PATCH_SIDES[layout.rank], size=shape).tolist()
        if self.noise:
            self._add_noise(examples, len(layout.givens), rngs)
        return {"examples": examples, "layout": layout}

    def _add_noise(self, examples: Examples, givens: int, rngs: Sequence[Rng]) -> None:
        """To the means of the patches of four points a side."""
        context = examples["context"] = examples["context"].clone()
        predicted, size = context[:, :, givens:], context.shape[3:]
        coarse = (math.prod(predicted.shape[1:3]), *(math.ceil(points / 4) for points in size))
        noise = torch.from_numpy(np.stack([rng.standard_normal(coarse) for rng in rngs]))
        noise = F.interpolate(noise.to(context), size).view_as(predicted)
        predicted += self.noise * AMPLITUDE_LEVEL * noise


def check_has_windows(examples: StoreExamples) -> None:
    if not examples.windows(1):
        raise UsageError(
            f"The training split of {examples.data.store.path} has no {examples.context + 1} "
            "evenly spaced frames in a row. Use a smaller $context, or encode longer trajectories.",
            context=...,
        )
