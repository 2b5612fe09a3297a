"""Windows of token stores as interleaved sequences with labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from phaedra_ar.modeling import IGNORED
from phaedra_data.sampling.mixture import Mixture
from phaedra_data.store.manifest import Row
from phaedra_stack.surrogate.steps import is_stock
from phaedra_stack.training.data.layouts import LaidOutStore

# The site level costs more than it teaches when it sees every site of a frame.
LABELLED_SHARE = 0.5
# Noise on the context's amplitudes, in levels. It teaches rollouts to damp their own errors.
CONTEXT_NOISE = 0.3


def model_inputs(
    data: LaidOutStore, rows: Sequence[Row], shifts: list[int]
) -> dict[str, torch.Tensor]:
    """`input_ids`, and the `parameters` of the last frame, rolled by whole sites."""
    layout, last = data.trained.layout, rows[-1]
    axes = tuple(range(1, 1 + layout.rank))
    conditions = data.conditions([(last.trajectory, last.frame)], rows[-2].holes)[0]
    return {
        "input_ids": layout.to_sequence(data.sites(rows).roll(shifts, axes)),
        "parameters": conditions.expand(-1, *layout.grid).roll(shifts, axes),
    }


class Sequences(Dataset[dict[str, Any]]):
    """Endless `context + 1` frames, rolled along periodic axes, with labels on the last frame.

    Each batch comes from one store, since stores may differ in their variables and grids.
    """

    def __init__(
        self, stores: Sequence[LaidOutStore], model: Any, seed: int, batch: int, noise: float
    ) -> None:
        self.stores, self.seed, self.stock = stores, seed, is_stock(model)
        first = [] if self.stock else model.config.stream_levels[0]
        self.amplitudes = first[0] if len(first) == 1 else None
        self.noise, context = noise, model.config.context
        self.windows = [data.store.windows(context + 1) for data in stores]
        self.mixture = Mixture([len(windows) for windows in self.windows], None, seed, batch)

    def __getitem__(self, index: int) -> dict[str, Any]:
        member, item = self.mixture[index]
        layout, rng = self.stores[member].trained.layout, np.random.default_rng([self.seed, index])
        shifts = (rng.integers(layout.grid) * layout.periodic).tolist()
        inputs = model_inputs(self.stores[member], self.windows[member].rows(item), shifts)
        by_site = inputs["input_ids"].numpy().reshape(-1, layout.site_length)
        sites = layout.frame_length // layout.site_length
        labelled = sites if self.stock else max(1, int(LABELLED_SHARE * sites))
        chosen = len(by_site) - 1 - rng.permutation(sites)[:labelled]
        labels, given = np.full_like(by_site, IGNORED), len(layout.givens) * len(layout.streams)
        labels[chosen, given:] = by_site[chosen, given:]
        if self.amplitudes:
            context = by_site[:-sites, given :: len(layout.streams)]
            noise = rng.normal(0, self.noise, context.shape).round()
            context[:] = np.clip(context + noise, 0, self.amplitudes - 1)
        return inputs | {"labels": torch.from_numpy(labels.ravel()), "member": member}

    def collate(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        batch = default_collate(samples)
        layout = self.stores[batch.pop("member")[0]].trained.layout
        if self.stock:
            return {"input_ids": batch["input_ids"], "labels": batch["labels"], "use_cache": False}
        return batch | {"layout": layout, "balanced": True}
