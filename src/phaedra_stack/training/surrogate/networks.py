"""Makes the model that a training starts from."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from transformers import PreTrainedModel

from phaedra_ar import PRESETS, PhaedraARConfig, PhaedraForCausalLM, Vocabulary
from phaedra_ar.blocks.fourier import TABLE_SIDES, transform_size
from phaedra_ar.configuration import NETWORK_SIZES, NEW_DEFAULTS, layout_settings
from phaedra_ar.grid.patches import PATCH_SIDES, Patching
from phaedra_ar.networks import stock
from phaedra_ar.prior.stencil import LinearPrior
from phaedra_stack.conditioning.parameters import HOLES
from phaedra_stack.errors import UsageError
from phaedra_stack.surrogate.steps import is_stock
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.surrogate import transfer
from phaedra_stack.training.surrogate.plan import Plan


def draft_model(
    plan: Plan, sources: Sequence[StoreExamples], priors: Sequence[LinearPrior], **changes: Any
) -> PhaedraForCausalLM:
    patchings = [Patching(s.size, s.layout.periodic, (0,) * s.layout.rank) for s in sources]
    defaults = _new_defaults([transform_size(one.sites, one.wraps) for one in patchings])
    shapes = [asdict(prior.shape) for prior in priors]
    changes |= {"drafts": True, "task": plan.request.task.name, "linear_paths": shapes}
    tokenizer = plan.request.tokenizer
    model = PhaedraForCausalLM(_config(plan, defaults, changes), tokenizer=tokenizer)
    model.to(tokenizer.device)
    for own, fitted in zip(model.drafting.drafter.paths, priors, strict=True):
        own.load_state_dict(fitted.state_dict())
    if plan.base:
        transfer.copy_weights(model, plan.base.model)
        transfer.adapt(model, plan.base, sources)
    return model


def _new_defaults(sizes: Sequence[Sequence[int]]) -> dict[str, Any]:
    """A filter's table has no more entries than training can set, so other domains interpolate."""
    sides = [min(max(along), TABLE_SIDES[len(sizes[0])]) for along in zip(*sizes, strict=True)]
    return NEW_DEFAULTS | {"filter_sides": sides}


def _gpt_config(plan: Plan) -> PhaedraARConfig:
    """Its frame transformer has as many sites as a draft's would, where the tokens allow that."""
    if plan.resumed:
        return plan.resumed
    if plan.base and not plan.base.drafts:
        kept = ("network_version", "merged_sites")
        return _config(plan, {}, {key: getattr(plan.base.model.config, key) for key in kept})
    layouts = [data.trained.layout for data in plan.data]
    patch = plan.request.tokenizer.patch_shape(layouts[0].rank)
    merged = [max(1, PATCH_SIDES[len(patch)] // side) for side in patch]
    sizes = [
        transform_size([math.ceil(n / m) for n, m in zip(x.grid, merged, strict=True)], x.periodic)
        for x in layouts
    ]
    return _config(plan, _new_defaults(sizes), {"merged_sites": merged})


def token_model(plan: Plan) -> PreTrainedModel:
    """The GPT, or a stock language model."""
    base, request, layout = plan.base, plan.request, plan.data[0].trained.layout
    vocabulary = Vocabulary(request.tokenizer.streams.values())
    if not is_stock(base.model) if base else plan.origin in PRESETS:
        model: Any = PhaedraForCausalLM(_gpt_config(plan), vocabulary)
        if base:
            transfer.copy_weights(model, base.model)
        return model
    _check_stock(plan)
    fingerprint = request.tokenizer.fingerprint
    if not base:
        model = stock.stock_model(
            plan.origin, layout, request.context, tokenizer_fingerprint=fingerprint
        )
        if all(stream.ordered for stream in request.tokenizer.streams.values()):
            stock.embed_as_numbers(model, vocabulary)
            # Training each id by itself would soon undo their order.
            for table in (model.get_input_embeddings(), model.get_output_embeddings()):
                table.requires_grad_(False)
        return model
    theirs = (base.sources[0].layout, base.context, base.tokenizer.fingerprint)
    if theirs != (layout, request.context, fingerprint):
        raise UsageError(
            "A stock language model knows one tokenizer, grid, context and set of variables. "
            "Fine-tune it on the same, or train a new one with $preset.",
            preset=...,
        )
    return base.model


def _check_stock(plan: Plan) -> None:
    layout, *others = (data.trained.layout for data in plan.data)
    if {*layout.parameters} - {HOLES} or any(other != layout for other in others):
        raise UsageError(
            "A stock language model reads only ids: no parameters or clocks, and nothing that "
            "tells unlike stores apart. Leave those out, or use $preset.",
            preset="small",
        )
    if layout.parameters:
        warnings.warn("A stock language model is not told where the holes are.", stacklevel=2)


def _config(plan: Plan, defaults: dict[str, Any], changes: dict[str, Any]) -> PhaedraARConfig:
    """Has the preset's or the base's sizes, and the base's names first."""
    tokenizer, layouts = plan.request.tokenizer, [data.trained.layout for data in plan.data]
    streams, earlier = tokenizer.streams, plan.base and plan.base.model.config
    if not all(stream.ordered for stream in streams.values()):
        raise UsageError(
            "The ids of a learned codebook have no order, and this model predicts ids as numbers. "
            "Encode with an FSQ tokenizer, or use $preset.",
            preset="llama",
        )
    if earlier:
        sizes = {key: getattr(earlier, key) for key in NETWORK_SIZES}
        sizes |= {"filter_sides": []} if len(earlier.grid) != layouts[0].rank else {}
    else:
        sizes = PRESETS[plan.origin]
    for key, kind in (("variable_names", "variables"), ("parameter_names", "parameters")):
        names = [name for layout in layouts for name in getattr(layout, kind)]
        changes[key] = [*getattr(earlier, key, ()), *names, *changes.get(key, ())]
    of_data: dict[str, Any] = layout_settings(layouts[0]) | {"context": plan.request.context}
    return PhaedraARConfig(
        **defaults | sizes | of_data | changes,
        tokenizer_fingerprint=tokenizer.fingerprint,
        stream_names=list(streams),
        stream_levels=[list(stream.levels) for stream in streams.values()],
    )
