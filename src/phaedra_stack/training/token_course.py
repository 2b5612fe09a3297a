"""How a model that reads ids is made, fed and finished: a stock one, or one of the first format."""

import warnings
from typing import Any

from transformers import PreTrainedModel

from phaedra_ar import PRESETS, PhaedraForCausalLM, Vocabulary, stock
from phaedra_stack.conditioning.parameters import HOLES, source_scalars
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.errors import UsageError
from phaedra_stack.training.courses import Course, Plan, new_config
from phaedra_stack.training.loop import Summary
from phaedra_stack.training.sequences import CONTEXT_NOISE, Sequences
from phaedra_stack.training.settings import Recipe
from phaedra_stack.training.stores import LaidOutStore
from phaedra_stack.training.token_validation import (
    held_out_runs,
    one_step_scores,
    with_fitted_noise,
)

RECIPE = Recipe(batch_size=2, rate=0.003, matrix_rate=0.01)


class TokenCourse(Course):
    def __init__(self, plan: Plan) -> None:
        self.plan, self.model, self.monitor = plan, _model(plan), None
        noise, self.recipe = (
            CONTEXT_NOISE if plan.noise is None else plan.noise,
            plan.recipe(self.model, RECIPE),
        )
        batch = self.recipe.global_batch(plan.settings)
        self.samples = sequences = Sequences(
            plan.data, self.model, plan.settings.seed, batch, noise
        )
        self.collate, self.identity = sequences.collate, plan.identity(noise)
        for data in plan.data:
            # A damaged validation split is found now, and not after the training.
            held_out_runs(data, plan.request.context)

    def finish(self, summary: Summary) -> list[tuple[TrainedSource, dict[str, Any]]]:
        distinct: dict[str, LaidOutStore] = {}
        for data in self.plan.data:
            kind = repr((data.trained.layout, source_scalars(data.store.description)))
            distinct.setdefault(kind, data)
        tokenizer = self.plan.request.tokenizer
        return [
            (with_fitted_noise(self.model, data), one_step_scores(self.model, tokenizer, data))
            for data in distinct.values()
        ]


def _model(plan: Plan) -> PreTrainedModel:
    base, request, layout = plan.base, plan.request, plan.data[0].trained.layout
    if base and isinstance(base.model, PhaedraForCausalLM):
        config = new_config(plan)
        names = {key: getattr(config, key) for key in ("variable_names", "parameter_names")}
        return base.model.adapted(layout, context=request.context, **names)
    if not base and plan.origin in PRESETS:
        return PhaedraForCausalLM(new_config(plan), Vocabulary(request.tokenizer.streams.values()))
    _check_stock(plan)
    if not base:
        fingerprint = request.tokenizer.fingerprint
        return stock.stock_model(
            plan.origin, layout, request.context, tokenizer_fingerprint=fingerprint
        )
    ours = (layout, request.context, request.tokenizer.fingerprint)
    if ours != (base.sources[0].layout, base.context, base.tokenizer.fingerprint):
        raise UsageError(
            "A stock language model knows one tokenizer, grid, context and set of variables. "
            "Fine-tune it on the same, or train a new one with $preset.",
            preset=...,
        )
    return base.model


def _check_stock(plan: Plan) -> None:
    layout, *others = (data.trained.layout for data in plan.data)
    if {*layout.parameters} - {HOLES} or any(repr(other) != repr(layout) for other in others):
        raise UsageError(
            "A stock language model reads only ids: no parameters or clocks, and nothing that "
            "tells unlike stores apart. Leave those out, or use $preset.",
            preset="small",
        )
    if layout.parameters:
        warnings.warn("A stock language model is not told where the holes are.", stacklevel=2)
