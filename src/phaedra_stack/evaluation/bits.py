"""A surrogate's cross-entropy as a model of tokens."""

import math

import numpy as np
import torch
from torch.nn import functional as F

from phaedra_ar.tokens.codec import StandardCodec
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.surrogate.steps import is_stock

# Encoding a frame costs many steps of a draft, so the first step of a few forecasts is counted.
FRAMES_COUNTED = 4
# A stock model's logits are made for this many positions at a time.
_POSITIONS = 1024


@torch.no_grad()
def bits_a_token(plan: Forecast, trajectory: int) -> list[float]:
    """Of the true frame after the start. There is none where the model was not trained on ids."""
    model, source, start = (
        plan.forecaster.model,
        plan.source_of(trajectory),
        plan.starts[trajectory],
    )
    if not source.is_known or source.layout.grid != _own_grid(plan, source.layout.source):
        return []
    frames = plan.read(trajectory, range(start + 1 - plan.context_frames, start + 2), plan.channels)
    codec, layout = StandardCodec(plan.forecaster.tokenizer), source.layout
    fields = source.standardised(frames).to(model.device)
    ids = layout.to_sequence(codec.encode(fields, source.layout_of_fields)[None])
    labels = torch.full_like(ids, -100)
    count, length = len(layout.givens) * len(layout.streams), layout.frame_length
    for_sites = (x[0, -length:].view(-1, layout.site_length)[:, count:] for x in (labels, ids))
    next(for_sites).copy_(next(for_sites))
    if not is_stock(model):
        told = next(plan.conditions([trajectory], source, np.isnan(frames[None, -2]))).parameters
        nats = model(ids, labels, layout, told.to(model.device), logits_to_keep=1).loss
        return [float(nats) / math.log(2)]
    total = 0.0
    for places in (labels[0] >= 0).nonzero()[:, 0].split(_POSITIONS):
        logits = model(ids[:, : places[-1]], logits_to_keep=places - 1).logits[0]
        total += float(F.cross_entropy(logits, ids[0, places], reduction="sum"))
    return [total / int((labels >= 0).sum()) / math.log(2)]


def _own_grid(plan: Forecast, number: int | None) -> tuple[int, ...]:
    return next(s.layout.grid for s in plan.forecaster.sources if s.layout.source == number)
