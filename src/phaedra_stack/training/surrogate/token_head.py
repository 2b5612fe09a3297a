"""Fits the token head to the finished draft, so that the logits are the tokens' own.

Encoding a draft costs several steps of training, so a few are encoded once, and used many times.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phaedra_ar.grid.holes import fill_holes
from phaedra_ar.losses import token_losses
from phaedra_ar.networks.base import SiteStates
from phaedra_stack.training.data.examples import StoreExamples

_SITES_IN_A_BATCH, _RATE = 256, 0.01


def fit_token_head(
    model: Any, sources: Sequence[StoreExamples], points: int, progress: Iterable[float]
) -> None:
    """Each source gives held-out frames of about that many `points`."""
    network, generator = model.requires_grad_(True).network, torch.Generator().manual_seed(0)
    data = [_sites(model, examples, points) for examples in sources]
    weights = [x for part in network.token_head() for x in part.parameters()]
    optimizer = torch.optim.Adam(weights, _RATE, (0.9, 0.99), foreach=True)
    for step, done in enumerate(progress):
        (states, ids), layout = data[step % len(data)], sources[step % len(data)].layout
        chosen = torch.randint(len(ids), (_SITES_IN_A_BATCH,), generator=generator).to(ids.device)
        sites = SiteStates(states.state[chosen], states.anchors[chosen])
        optimizer.param_groups[0]["lr"] = _RATE * min(1, (step + 1) / 10, 2 * (1 - done))
        token_losses(network, sites, ids[chosen], layout)[:, len(layout.givens) :].mean().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def _sites(model: Any, examples: StoreExamples, points: int) -> tuple[SiteStates, Tensor]:
    """What the head reads of some held-out frames, and their stored ids."""
    layout, store, states, ids = examples.layout, examples.data.store, [], []
    spans = examples.spread_spans(points // examples.points, 1, examples.held_out)
    size = max(1, 2**17 // examples.points)
    for first in range(0, len(spans), size):
        chosen = spans[first : first + size]
        batch = examples.batch(chosen, [np.random.default_rng(first)] * len(chosen), False)
        # Ids do not tell where the holes are.
        context, frame = (fill_holes(x, layout.periodic) for x in (batch.context, batch.targets))
        dynamics = examples.step(model.network, batch).dynamics._replace(has_holes=False)
        givens = frame[:, 0, : len(layout.givens)]
        found = model.network.read_fields(context, givens, dynamics, batch.parameters[:, 0])
        states.append(found.flattened())
        rows = [store.row(span.trajectory, span.stop - 1, span.symmetry) for span in chosen]
        ids.append(
            examples.data.sites(rows)[:, *examples.token_window(batch.window)].flatten(0, -3)
        )
    return SiteStates(*map(torch.cat, zip(*states, strict=True))), torch.cat(ids).to(model.device)
