"""A network's predictions as a language model's logits, for any run of positions."""

import math
from typing import Any

import torch
from torch import Tensor

from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.tokens.layout import SequenceLayout


def whole_frames(input_ids: Tensor, layout: SequenceLayout) -> Tensor:
    """Sites to the end of the frame that holds the next token.

    The rest of that frame repeats the one before, so that givens that are not yet there stay.
    """
    length, frames = layout.frame_length, input_ids.shape[1] // layout.frame_length + 1
    shape = (len(input_ids), frames, *layout.grid, len(layout.variables), len(layout.streams))
    padded = layout.to_sequence(input_ids.new_zeros(shape))
    if frames > 1:
        padded[:, -length:] = input_ids[:, (frames - 2) * length : (frames - 1) * length]
    padded[:, : input_ids.shape[1]] = input_ids
    return layout.to_sites(padded)


def site_states(
    network: TokenNetwork,
    sites: Tensor,
    frame: int,
    layout: SequenceLayout,
    parameters: Tensor | None,
    cache: dict[str, Any],
) -> SiteStates:
    """What predicts `sites[:, frame]`. The `cache` keeps the last one."""
    context = sites[:, max(0, frame - network.config.context) : frame]
    inputs = (context, sites[:, frame, ..., : len(layout.givens), :])
    if "inputs" not in cache or not all(map(torch.equal, cache["inputs"], inputs)):
        cache.update(inputs=inputs, states=network.read_frames(*inputs, layout, parameters))
    return cache["states"]


def logits_at(
    network: TokenNetwork,
    sites: Tensor,
    wanted: range,
    layout: SequenceLayout,
    parameters: Tensor | None,
    cache: dict[str, Any],
) -> Tensor:
    """For the tokens at the `wanted` positions. The first frame's are uniform in a stream."""
    first, stop = wanted.start // layout.site_length, (wanted.stop - 1) // layout.site_length + 1
    count, batch = math.prod(layout.grid), len(sites)
    shape = (batch, stop - first, *sites.shape[-2:], network.config.vocab_size)
    logits = torch.full(shape, -torch.inf, device=sites.device)
    for frame in range(first // count, (stop - 1) // count + 1):
        a, b = max(first, frame * count), min(stop, (frame + 1) * count)
        tables: list[Any] = [0.0] * len(layout.streams)
        if frame:
            whole = site_states(network, sites, frame, layout, parameters, cache)
            new, chosen = (
                layout.in_order(sites[:, frame]),
                slice(a - frame * count, b - frame * count),
            )
            part = network.informed(whole, new, layout, chosen).flattened()
            predictions = network.predict_sites(part, new[:, chosen].flatten(0, 1), layout)
            pairs = zip(network.streams, predictions, strict=True)
            tables = [head.log_probabilities(p).unflatten(0, (batch, -1)) for head, p in pairs]
        offset = 0
        for s, size in enumerate(layout.streams.values()):
            logits[:, a - first : b - first, :, s, offset : offset + size] = tables[s]
            offset += size
    skipped = wanted.start - first * layout.site_length
    return logits.flatten(1, 3)[:, skipped : skipped + len(wanted)]
