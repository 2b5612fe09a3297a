"""What is measured on the validation split once a model that reads ids is trained."""

import math
from dataclasses import replace
from typing import Any

import torch

from phaedra_ar import Noise, PhaedraForCausalLM, deinterleave
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.store.manifest import Row
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.stores.channels import ChannelCodec, one_channel
from phaedra_stack.training.sequences import model_inputs
from phaedra_stack.training.stores import LaidOutStore
from phaedra_tokenizer import PhaedraTokenizer

RUNS, STEPS = 12, 3
# Bound the work on large frames.
FITTED_POINTS, SCORED_POINTS = 2**22, 2**17


def held_out_runs(
    data: LaidOutStore, context: int, points: int = FITTED_POINTS
) -> tuple[list[list[Row]], str]:
    """Evenly spread runs of frames, and their split: the training one if there is no other."""
    windows, split = next(
        (windows, split)
        for split in ("validation", "train")
        for steps in (STEPS, 1)
        if (windows := data.store.windows(context + steps, split))
    )
    count = max(1, min(RUNS, len(windows), points // data.store.description.frame_points))
    return [windows.rows((2 * i + 1) * len(windows) // (2 * count)) for i in range(count)], split


def _batched(data: LaidOutStore, rows: list[Row], model: Any) -> dict[str, torch.Tensor]:
    return {name: x[None].to(model.device) for name, x in model_inputs(data, rows).items()}


def with_fitted_noise(model: Any, data: LaidOutStore) -> TrainedSource:
    """A stock language model sees its earlier sites, and so needs no correlation from outside."""
    layout, context = data.trained.layout, model.config.context
    if not isinstance(model, PhaedraForCausalLM):
        return replace(data.trained, noises=(Noise(),) * len(layout.streams))
    scores = [
        [
            model.normal_scores(layout=layout, **_batched(data, rows[t : t + context + 1], model))
            for t in range(len(rows) - context)
        ]
        for rows in held_out_runs(data, context, FITTED_POINTS)[0]
    ]
    noises = (
        Noise.fitted(torch.cat([frame[s] for frame in run]) for run in scores)
        for s in range(len(layout.streams))
    )
    return replace(data.trained, noises=tuple(noises))


def one_step_scores(
    model: Any, tokenizer: PhaedraTokenizer, data: LaidOutStore
) -> dict[str, dict[str, float | None]]:
    """Relative L1 against the decoded validation tokens, for the card. Empty without any."""
    description, layout, context = data.store.description, data.trained.layout, model.config.context
    runs, split = held_out_runs(data, context, SCORED_POINTS)
    if split != "validation" or not isinstance(model, PhaedraForCausalLM):
        return {}
    codec, errors = ChannelCodec(tokenizer, description), Averages()
    most = max(1, SCORED_POINTS // math.prod(description.grid.size))
    for rows in runs:
        ids, parameters = _batched(data, rows[: context + 1], model).values()
        guess = next(model.frames_after(ids[:, : -layout.frame_length], layout, parameters))
        streams = deinterleave(torch.cat([ids, guess], 1)[0].cpu(), layout)
        for i, name in list(enumerate(layout.variables))[len(layout.givens) :][:most]:
            c = description.channel_names.index(name)
            holes = None if (all_holes := rows[context].holes) is None else all_holes[c]
            before, truth, predicted = (
                codec.decode(
                    description.channels[c],
                    one_channel({n: x[t].numpy() for n, x in streams.items()}, i),
                    holes,
                )
                for t in (-3, -2, -1)
            )
            estimates = {"one-step relative L1, %": predicted, "persistence, %": before}
            errors.add(
                name,
                {key: pointwise_errors(truth, x, 1)["relative_l1"] for key, x in estimates.items()},
            )
    return errors.by_channel()
