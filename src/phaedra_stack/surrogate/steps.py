"""Puts together the step of any kind of model. Nothing after this asks which kind it is."""

from functools import partial
from typing import Any

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.hedging import HedgedStep
from phaedra_ar.networks import generation, stock
from phaedra_ar.step import DraftStep, Step, TokenStep
from phaedra_ar.tokens.codec import StandardCodec
from phaedra_stack.surrogate.source import State, TrainedSource
from phaedra_tokenizer import PhaedraTokenizer


def drafts(model: Any) -> bool:
    return bool(getattr(model.config, "drafts", False))


def is_stock(model: Any) -> bool:
    return not isinstance(model, PhaedraForCausalLM)


def draft_step(
    model: Any, source: TrainedSource, has_holes: bool, state: State = State.FIELDS
) -> DraftStep:
    drafter, codec = model.network.drafter, model.network.codec
    return DraftStep(
        drafter,
        drafter.dynamics(source.layout, has_holes),
        source.physics,
        source.envelope,
        source.spectrum and source.spectrum.to(model.device),
        codec if state is State.TOKENS else None,
    )


def step_of(
    model: Any,
    tokenizer: PhaedraTokenizer,
    source: TrainedSource,
    has_holes: bool,
    state: State = State.FIELDS,
) -> Step:
    if drafts(model):
        step = draft_step(model, source, has_holes, state)
        return step if source.is_known else HedgedStep(step)
    if is_stock(model):
        next_frame = partial(stock.next_frame, model)
    else:
        next_frame = partial(generation.next_frame, model.network)
    codec, periodic = StandardCodec(tokenizer), source.description.grid.periodic
    return TokenStep(
        next_frame, source.layout, codec, periodic, source.physics, source.correlations
    )
