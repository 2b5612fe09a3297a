"""Predicts the ids of whole frames, with all the sites of a pass at once."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from phaedra_ar.networks.base import TokenNetwork
from phaedra_ar.networks.distributions import Prediction
from phaedra_ar.networks.heads import StreamHead
from phaedra_ar.tokens.layout import SequenceLayout

Rule = Literal["median", "mode"]
# Reshapes distributions [n, ids] before they are sampled, as transformers' logits warpers do.
Warp = Callable[[Tensor, Tensor], Tensor]
# The distributions over a stream's ids are made for this many tokens at a time.
_TABLE_ROWS = 128


def next_frame(
    network: TokenNetwork,
    context: Tensor,
    layout: SequenceLayout,
    parameters: Tensor | None,
    givens: Tensor | None,
    rule: Rule = "median",
    quantiles: list[Tensor] | None = None,
    warp: Warp | None = None,
) -> Tensor:
    """The ids [B, *grid, C, streams] after `context`. Without `givens`, the last ones stay.

    With each stream's uniform `quantiles` [B, *grid, C, digits], the frame is a sample.
    """
    last, count = context[:, -1], len(layout.givens)
    givens = last[..., :count, :] if givens is None else givens
    sites = network.read_frames(context, givens, layout, parameters)
    frame = layout.in_order(torch.cat([givens, last[..., count:, :]], -2))
    uniform = [layout.in_order(x.to(frame.device)) for x in quantiles or ()]
    for chosen in layout.order(frame.device).passes:
        state, anchors = network.informed(sites, frame, layout, chosen).flattened()
        slots, new = (
            network.slots(state, layout).flatten(1, 2),
            frame[:, chosen].flatten(0, 1).clone(),
        )
        tokens = torch.zeros_like(slots)
        for place in range(layout.site_length):
            variable, s = divmod(place, len(layout.streams))
            head, own = network.streams[s], anchors[:, variable]
            if variable >= count:
                state = network.site(slots[:, : place + 1], tokens[:, : place + 1])[:, -1]
                prediction = head(state, network.anchor(own, s))
                if uniform:
                    shares = uniform[s][:, chosen, variable].flatten(0, 1)
                    new[:, variable, s] = _sampled(head, prediction, shares, warp)
                else:
                    new[:, variable, s] = head.ids_of(getattr(prediction, rule)())
            tokens[:, place] = network.embedded(own, new[:, variable], s)
        frame[:, chosen] = new.unflatten(0, (len(frame), -1))
    return layout.on_grid(frame)


def _sampled(head: StreamHead, prediction: Prediction, shares: Tensor, warp: Warp | None) -> Tensor:
    """A token's digits are independent, until a `warp` ties them together."""
    if warp is None:
        return head.ids_of(prediction.quantile(shares))
    ids = []
    for first in range(0, len(shares), _TABLE_ROWS):
        rows = slice(first, first + _TABLE_ROWS)
        logits = head.log_probabilities(prediction.at(rows))
        ids.append(quantile_of(warp(shares[rows, :0].long(), logits), shares[rows, :1]))
    return torch.cat(ids)


def quantile_of(logits: Tensor, share: Tensor | float) -> Tensor:
    """The first id of each row at which the probabilities add up to `share`."""
    total = logits.double().softmax(-1).cumsum(-1)
    return (total < torch.as_tensor(share).to(total).clamp(1e-9, 1 - 1e-9)).sum(-1)
