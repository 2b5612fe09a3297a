"""Windows of token stores as interleaved sequences with labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from phaedra_ar import PhaedraForCausalLM, interleave
from phaedra_ar.modeling import IGNORED
from phaedra_data import TokenStore
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.sampling.mixture import Mixture
from phaedra_data.store.manifest import Row
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.sources import ParameterRange, TrainedSource

# The site level costs more than it teaches when it sees every site of a frame.
LABELLED_SHARE = 0.5
# Noise on the context's amplitudes, in levels. It teaches rollouts to damp their own errors.
CONTEXT_NOISE = 0.3


@dataclass(frozen=True)
class StoreSequences:
    """Turns a store's rows into what the model reads."""

    store: TokenStore
    trained: TrainedSource
    ranges: Mapping[str, ParameterRange]

    def inputs(self, rows: Sequence[Row], shifts: Any = (0, 0)) -> dict[str, torch.Tensor]:
        """`input_ids`, and the `parameters` of the last frame, rolled by whole sites."""
        description, layout, last = self.store.description, self.trained.layout, rows[-1]
        order = [description.channel_names.index(name) for name in layout.variables]
        ids = np.array([[row.streams[name] for row in rows] for name in layout.streams], np.int64)
        ids = np.roll(ids[:, :, order], shifts, (3, 4))
        parameters = {name: own[last.trajectory] for name, own in description.parameters.items()}
        clock = None
        if self.trained.has_clock:
            clock = description.times(last.trajectory)[last.frame], year_seconds(description)
        conditions = self.trained.conditions(self.ranges, parameters, clock, rows[-2].holes)
        return {
            "input_ids": interleave(dict(zip(layout.streams, ids, strict=True)), layout),
            "parameters": conditions.roll(tuple(shifts), (1, 2)),
        }


class Sequences(Dataset[dict[str, Any]]):
    """Endless `context + 1` frames, rolled along periodic axes, with labels on the last frame.

    Each batch comes from one store, since stores may differ in their variables and grids.
    """

    def __init__(
        self, stores: Sequence[StoreSequences], model: Any, seed: int, batch: int, noise: float
    ) -> None:
        self.stores, self.seed, self.stock = stores, seed, not isinstance(model, PhaedraForCausalLM)
        first = [] if self.stock else model.config.stream_levels[0]
        self.amplitudes = first[0] if len(first) == 1 else None
        self.noise, context = noise, model.config.context
        self.windows = [own.store.windows(context + 1) for own in stores]
        for windows in self.windows:
            if not windows:
                raise UsageError(
                    f"The training split of {windows.store.path} has no {context + 1} evenly "
                    "spaced frames in a row. Use a smaller --context, or encode longer "
                    "trajectories."
                )
        self.mixture = Mixture([len(windows) for windows in self.windows], None, seed, batch)

    def __getitem__(self, index: int) -> dict[str, Any]:
        member, item = self.mixture[index]
        layout, rng = self.stores[member].trained.layout, np.random.default_rng([self.seed, index])
        shifts = (rng.integers(layout.grid) * layout.periodic).tolist()
        inputs = self.stores[member].inputs(self.windows[member].rows(item), shifts)
        by_site = inputs["input_ids"].numpy().reshape(-1, layout.site_length)
        sites = layout.grid[0] * layout.grid[1]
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
