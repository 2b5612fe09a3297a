"""Lets transformers' `generate` make whole frames, where that gives what single tokens would."""

import math
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, MaxLengthCriteria

from phaedra_ar.networks.generation import next_frame
from phaedra_ar.tokens.layout import SequenceLayout


def whole_frames_first(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: GenerationConfig,
    **options: Any,
) -> Any:
    """A decoding method for `generate`. What needs each token by itself takes the usual loop."""
    layout = model.layout_for(options.get("layout"))
    if (
        input_ids.shape[1] % layout.frame_length
        or generation_config.return_dict_in_generate
        or not all(isinstance(one, MaxLengthCriteria) for one in stopping_criteria)
        # Unlike other processors, warpers look at nothing but the distribution.
        or not all(type(one).__name__.endswith("Warper") for one in logits_processor)
    ):
        return GenerationMixin._sample(
            model, input_ids, logits_processor, stopping_criteria, generation_config, **options
        )
    frames, length = list(layout.to_sites(input_ids).unbind(1)), stopping_criteria.max_length
    while len(frames) < math.ceil(length / layout.frame_length):
        context = torch.stack(frames[-model.config.context :], 1)
        quantiles = _uniform(model, layout, len(context)) if generation_config.do_sample else None
        told, warp = options.get("parameters"), logits_processor or None
        frames.append(
            next_frame(model.network, context, layout, told, None, "mode", quantiles, warp)
        )
    return layout.to_sequence(torch.stack(frames, 1))[:, :length]


def _uniform(model: Any, layout: SequenceLayout, batch: int) -> list[Tensor]:
    shape = (batch, *layout.grid, len(layout.variables))
    return [torch.rand(*shape, len(levels)) for levels in model.config.stream_levels]
