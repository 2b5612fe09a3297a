"""Fits the site transformer to the finished draft, so that the logits are the tokens' own.

Encoding a draft costs several steps of training, so a few are encoded once, and used many times.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.grids import fill_holes
from phaedra_ar.losses import token_losses
from phaedra_ar.networks.base import Reading
from phaedra_stack.training.examples import StoreExamples

MOST_POINTS, MOST_STEPS = 2**20, 300
_SITES_IN_A_BATCH, _RATE = 256, 0.01


@torch.no_grad()
def _sites(
    model: PhaedraForCausalLM, examples: StoreExamples, points: int
) -> tuple[Reading, Tensor]:
    """What the site level reads of some held-out frames, and their stored ids."""
    layout, readings, ids = examples.layout, [], []
    spans = examples.spread_spans(points // examples.points, 1, examples.held_out)
    size = max(1, 2**17 // examples.points)
    for first in range(0, len(spans), size):
        chosen = spans[first : first + size]
        batch = examples.batch(chosen, [np.random.default_rng(first)] * len(chosen), False)
        # Ids do not tell where the holes are.
        context = fill_holes(batch["context"], layout.periodic)
        givens = batch["targets"][:, 0, : len(layout.givens)]
        reading = model.drafting.read_fields(context, givens, layout, batch["parameters"][:, 0])
        readings.append(reading.of_sites())
        for span in chosen:
            row = examples.data.store.row(span.trajectory, span.stop - 1, span.symmetry)
            streams = np.stack([row.streams[n][examples.data.order] for n in layout.streams], -1)
            ids.append(torch.from_numpy(np.array(streams, np.int64)).movedim(0, -2).flatten(0, -3))
    return Reading(*map(torch.cat, zip(*readings, strict=True))), torch.cat(ids).to(model.device)


def fit_site_level(
    model: PhaedraForCausalLM, sources: Sequence[StoreExamples], points: int, steps: int
) -> None:
    network, generator = model.drafting, torch.Generator().manual_seed(0)
    data = [_sites(model, examples, points // len(sources)) for examples in sources]
    weights = [x for name, x in network.named_parameters() if not name.startswith("drafter.")]
    optimizer = torch.optim.Adam(weights, _RATE, (0.9, 0.99), foreach=True)
    for step in range(steps):
        (reading, ids), layout = data[step % len(data)], sources[step % len(data)].layout
        chosen = torch.randint(len(ids), (_SITES_IN_A_BATCH,), generator=generator).to(ids.device)
        sites = Reading(reading.state[chosen], reading.anchors[chosen])
        optimizer.param_groups[0]["lr"] = _RATE * min(1, (step + 1) / 10, 2 * (1 - step / steps))
        token_losses(network, sites, ids[chosen], layout)[:, len(layout.givens) :].mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
