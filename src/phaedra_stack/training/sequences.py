"""Windows of token stores as interleaved sequences with labels."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from phaedra_ar import SequenceLayout, interleave
from phaedra_ar.modeling import IGNORED
from phaedra_data import TokenStore
from phaedra_data.mixture import Mixture
from phaedra_stack.errors import UsageError
from phaedra_stack.forecaster import ParameterRange

# The site level costs more than it teaches when it sees every site of a frame.
LABELLED_SHARE = 0.5


class Sequences(Dataset[dict[str, torch.Tensor]]):
    """Endless `context + 1` frames, rolled along periodic axes, with labels on the last frame."""

    def __init__(
        self,
        stores: Sequence[TokenStore],
        layout: SequenceLayout,
        context: int,
        parameters: Mapping[str, ParameterRange],
        seed: int,
    ) -> None:
        self.layout, self.parameters, self.seed = layout, parameters, seed
        self.windows = [store.windows(context + 1) for store in stores]
        for store, windows in zip(stores, self.windows, strict=True):
            if not windows:
                raise UsageError(
                    f"The training split of {store.path} has no {context + 1} evenly spaced "
                    "frames in a row. Use a smaller --context, or encode longer trajectories."
                )
        self.orders = [
            [s.description.channel_names.index(name) for name in layout.variables] for s in stores
        ]
        self.mixture = Mixture([len(windows) for windows in self.windows], None, seed)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        member, item = self.mixture[index]
        rows, rng = self.windows[member].rows(item), np.random.default_rng([self.seed, index])
        shifts = rng.integers(self.layout.grid) * self.layout.periodic
        ids = np.array(
            [[row.streams[name] for row in rows] for name in self.layout.streams], np.int64
        )
        ids = np.roll(ids[:, :, self.orders[member]], shifts, (3, 4))
        input_ids = interleave(dict(zip(self.layout.streams, ids, strict=True)), self.layout)
        by_site, sites = input_ids.numpy().reshape(-1, self.layout.site_length), ids[0, 0, 0].size
        chosen = len(by_site) - 1 - rng.permutation(sites)[: max(1, int(LABELLED_SHARE * sites))]
        labels = np.full_like(by_site, IGNORED)
        labels[chosen] = by_site[chosen]
        sample = {"input_ids": input_ids, "labels": torch.from_numpy(labels.ravel())}
        if self.parameters:
            known = self.windows[member].store.description.parameters
            scaled = [
                span.scaled(known[name][rows[0].trajectory])
                for name, span in self.parameters.items()
            ]
            sample["parameters"] = torch.tensor(scaled)
        return sample
