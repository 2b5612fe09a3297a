"""Puts together the step of any kind of model. Nothing after this asks which kind it is."""

from functools import partial
from typing import Any

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.hedging import HedgedStep
from phaedra_ar.networks import generation, stock
from phaedra_ar.step import DraftStep, Step, TokenStep
from phaedra_ar.tokens.codec import StandardCodec
from phaedra_stack.surrogate.sampling import Sampling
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
        frames=source.context if source.is_known else 1,
    )


def step_of(
    model: Any,
    tokenizer: PhaedraTokenizer,
    source: TrainedSource,
    has_holes: bool,
    state: State = State.FIELDS,
    sampling: Sampling | None = None,
) -> Step:
    """`sampling` is given for members."""
    prior = None
    if drafts(model):
        step = draft_step(model, source, has_holes, state)
        if not source.is_known:
            return HedgedStep(step)
        # Ids have no place for holes or noise, and a head of format 2 moves the draft's tokens.
        prior = model.network.drafter.paths[source.layout.source]
        is_plain = tuple(prior.shape.size) == source.description.grid.size and not (
            has_holes or sampling
        )
        if not (state is State.TOKENS and is_plain and model.config.network_version > 1):
            return step
    warp = sampling.warp() if sampling else None
    if is_stock(model):
        next_frame = partial(stock.next_frame, model, warp=warp)
    else:
        next_frame = partial(generation.next_frame, model.network, warp=warp)
    codec, periodic = StandardCodec(tokenizer), source.description.grid.periodic
    parts = (source.physics, source.correlations, prior, source.context)
    return TokenStep(next_frame, source.layout, codec, periodic, *parts)
