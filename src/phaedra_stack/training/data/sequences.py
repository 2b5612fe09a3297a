"""Windows of token stores as the ids that the GPT and stock language models train on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from phaedra_ar import SequenceLayout
from phaedra_ar.losses import frame_loss
from phaedra_ar.networks.generation import next_frame
from phaedra_data.sampling.mixture import Mixture
from phaedra_data.sampling.splits import Span
from phaedra_stack.surrogate.steps import is_stock
from phaedra_stack.training.data.examples import Rng, StoreExamples

# The site level costs more than it teaches, so it sees about this many sites of a batch.
_LABELLED_SITES = 384
# A stock model's logits are slow, so only this many of a frame's tokens get all of them.
_WHOLE_LOGITS = 8
# After this share of a training, the GPT takes one of these numbers of steps before it is scored.
# It then learns to damp its own errors.
_ROLLOUTS_FROM, _OWN_STEPS = 0.5, (0, 0, 1, 2)
# Noise on the context's amplitudes, in levels. It teaches rollouts to damp their own errors.
CONTEXT_NOISE = 0.3


class Sequences(Dataset[int]):
    """Endless windows of `context + 1` frames, rolled along periodic axes.

    Its items are their own numbers, and `collate` makes the batch, which is of one store.

    Attributes:
        share_done: Tells how much of the training is over.
    """

    share_done: Callable[[], float]

    def __init__(
        self, stores: Sequence[StoreExamples], model: Any, seed: int, batch: int, noise: float
    ) -> None:
        self.stores, self.seed, self.batch, self.noise = stores, seed, batch, noise
        self.model, self.windows = model, cache(self._windows)

    def _windows(self, steps: int) -> tuple[Mixture, list[Sequence[Span]]]:
        windows = [one.with_starts(one.most_steps(steps, "train")) for one in self.stores]
        return Mixture(list(map(len, windows)), None, self.seed, self.batch), windows

    def __getitem__(self, index: int) -> int:
        return index

    def _window(self, index: int, own_steps: int) -> tuple[Tensor, Tensor]:
        """The ids [T, *grid, C, streams], and the `parameters` of each frame after the context."""
        mixture, windows = self.windows(1 + own_steps)
        member, item = mixture[index]
        data, (run, start, stop, symmetry) = self.stores[member].data, windows[member][item]
        layout, rng = data.trained.layout, np.random.default_rng([self.seed, index])
        rows = [data.store.row(run, frame, symmetry) for frame in range(start, stop)]
        places = [(run, frame) for frame in range(start + data.trained.context, stop)]
        sites, holes = data.sites(rows), rows[data.trained.context - 1].holes
        parameters = data.conditions(places, holes)
        if top := layout.streams.get("amplitude"):
            context = sites[:-1, ..., len(layout.givens) :, 0]
            context += torch.from_numpy(rng.normal(0, self.noise, context.shape).round()).long()
            context.clamp_(0, top - 1)
        shifts = (rng.integers(layout.grid) * layout.periodic).tolist()
        axes = tuple(range(1, 1 + layout.rank))
        return sites.roll(shifts, axes), parameters.roll(shifts, [axis + 1 for axis in axes])

    def collate(self, indices: list[int]) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, indices[0] // self.batch, 1])
        rolls_out = not is_stock(self.model) and self.share_done() > _ROLLOUTS_FROM
        own_steps = int(rng.choice(_OWN_STEPS)) * rolls_out
        layout = self.stores[self.windows(1 + own_steps)[0][indices[0]][0]].layout
        each = zip(*(self._window(index, own_steps) for index in indices), strict=True)
        frames, parameters = (torch.stack(x).to(self.model.device) for x in each)
        if is_stock(self.model):
            return self._for_stock(layout.to_sequence(frames), layout, rng)
        count = math.prod(layout.grid)
        # The first passes have few sites, which would otherwise hardly ever be chosen.
        weights = (1.0 + np.arange(count)) ** (-0.5 * layout.coarse_to_fine)
        labelled = min(count, math.ceil(_LABELLED_SITES / len(frames)))
        chosen = rng.choice(count, labelled, replace=False, p=weights / weights.sum())
        sites = torch.from_numpy(chosen).to(frames.device)

        def objective(network: Any) -> Tensor:
            context = _after_own_steps(network, frames, parameters, layout)
            window = torch.cat([context, frames[:, -1:]], 1)
            return frame_loss(network, window, layout, parameters[:, -1], sites)

        return {"objective": objective}

    def _for_stock(self, ids: Tensor, layout: SequenceLayout, rng: Rng) -> dict[str, Any]:
        """Its own loss gets a few positions. Each amplitude is also scored within its stream."""
        places = torch.arange(ids.shape[1] - layout.frame_length, ids.shape[1], device=ids.device)
        places = places.view(-1, len(layout.variables), len(layout.streams))[
            :, len(layout.givens) :
        ]
        few = places.flatten()[rng.permutation(places.numel())[:_WHOLE_LOGITS]]
        first, size = places[..., 0].flatten(), next(iter(layout.streams.values()))
        # The embeddings are not trained, so this part of them stays right under FSDP too.
        table = self.model.get_output_embeddings().weight[:size].detach()

        def added_loss(outputs: Any) -> Tensor:
            logits = outputs.hidden_states[-1][:, first - 1] @ table.T
            return F.cross_entropy(logits.flatten(0, 1), ids[:, first].flatten())

        labels = {"labels": ids[:, few], "shift_labels": ids[:, few], "logits_to_keep": few - 1}
        wanted = {"use_cache": False, "output_hidden_states": True, "added_loss": added_loss}
        return {"input_ids": ids} | labels | wanted


@torch.no_grad()
def _after_own_steps(
    network: Any, frames: Tensor, parameters: Tensor, layout: SequenceLayout
) -> Tensor:
    """The context of the last frame. The network predicts those that follow the first context."""
    context, later = frames.tensor_split([-parameters.shape[1]], 1)
    # One pass gives nearly the same frame in less time.
    at_once = replace(layout, coarse_to_fine=False)
    for frame, told in zip(later.unbind(1)[:-1], parameters.unbind(1), strict=False):
        own = next_frame(network, context, at_once, told, frame[..., : len(layout.givens), :])
        context = torch.cat([context[:, 1:], own[:, None]], 1)
    # The weights that autocast has converted here have no gradient, and must not be used again.
    torch.clear_autocast_cache()
    return context
