"""Checks the arguments of a surrogate's training, and settles what they leave open."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from transformers.utils import CONFIG_NAME

from phaedra_ar import PRESETS, PhaedraARConfig
from phaedra_ar.networks import stock
from phaedra_data import TokenStore
from phaedra_data.core.times import same_step
from phaedra_data.sampling.symmetries import symmetries as symmetries_of
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import on_main
from phaedra_stack.stores.decoding import tokenizer_of
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.steps import is_stock
from phaedra_stack.tasks import task_named
from phaedra_stack.training.data.decoded import cache_bytes, points_a_second
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.data.layouts import LaidOutStore, Request, clock_named, lay_out
from phaedra_stack.training.data.sequences import CONTEXT_NOISE
from phaedra_stack.training.engine import checkpoints
from phaedra_stack.training.engine.settings import Settings
from phaedra_stack.training.surrogate.plan import Plan
from phaedra_tokenizer import PhaedraTokenizer

# Of a timed training. A store that would take longer to decode is streamed, as one that exceeds
# the cache is, since a training that drew on all of it at once would do little but decode.
_DECODING_SHARE, _LEAST_CACHED = 0.3, 2**25


def planned(
    stores: Sequence[TokenStore],
    out: Path,
    settings: Settings,
    preset: str,
    start: str | Path | TrainedModel | None,
    given: Sequence[str],
    context: int | None,
    tokenizer: str | Path | PhaedraTokenizer | None,
    context_noise: float | None,
    task: str | None,
    symmetries: bool,
    conserve: Sequence[str],
    unnamed: Sequence[TokenStore],
    laws: Sequence[TokenStore],
    drafts: bool | None,
    started: float,
) -> Plan:
    """Takes the arguments of `train_surrogate`."""
    _check_options(preset, context, context_noise)
    base, origin = _base(start) if start else (None, preset)
    chosen = task_named(task or (base.task if base else "forecast"))
    if not chosen.in_time and (context or 1) > 1:
        raise UsageError(f"A {chosen.name} sees one frame. Leave out $context.", context=...)
    needs_draft = bool(symmetries or conserve or unnamed or laws or not chosen.in_time)
    resumed = resumed_config(out, settings)
    if of_stock := is_stock(base.model) if base else preset not in PRESETS:
        if drafts:
            raise UsageError("A stock language model reads ids. Leave out $network.", network=...)
        drafts = False
    elif resumed:
        drafts = resumed.drafts if drafts is None else drafts
    elif drafts is None:
        # A draft would take only a GPT's frame level, and forget what the rest knows of this data.
        drafts = needs_draft or not base or base.drafts or not all(_knows(base, s) for s in stores)
    if needs_draft and not drafts:
        raise UsageError(
            "$task, $symmetries and $conserve need a model that drafts fields. Leave them out, "
            "or start a new training with $preset.",
            **dict.fromkeys(("task", "symmetries", "conserve"), ...),
            preset="small",
        )
    tokenizer = _model_tokenizer(stores[:1] if drafts else stores, tokenizer, base)
    earlier = resumed or (base.model.config if base and not base.drafts else None)
    has_amplitudes = len(next(iter(tokenizer.streams.values())).levels) == 1
    named = [name for name in given if name.strip().lower() != "none"]
    request = Request(
        tokenizer,
        named,
        base.ranges if base else {},
        context or (base.context if base and chosen.in_time else 1),
        chosen,
        drafts,
        not (drafts or of_stock) and (earlier.coarse_to_fine if earlier else has_amplitudes),
    )
    is_open = {
        "clocks": not any(map(clock_named, named)),
        "context": chosen.in_time and not (context or base),
    }
    may_choose = len(named) == len(given) and not (of_stock or unnamed or laws)
    noise = (0.0 if drafts else CONTEXT_NOISE) if context_noise is None else context_noise
    return Plan(
        data=lay_out(stores, request),
        request=request,
        settings=settings,
        out=out,
        origin=origin,
        base=base,
        context_noise=noise,
        symmetries=symmetries,
        conserve=tuple(conserve),
        unnamed=unnamed,
        laws=laws,
        started=started,
        resumed=resumed,
        open_choices=[name for name, flag in is_open.items() if flag and may_choose],
    )


def examples_of(plan: Plan) -> list[StoreExamples]:
    return [
        store_examples(plan, data, plan.request, mirrored=plan.symmetries) for data in plan.data
    ]


def store_examples(
    plan: Plan, data: LaidOutStore, request: Request, mirrored: bool = False
) -> StoreExamples:
    """Each store gets a share of the cache by its size."""
    device = request.tokenizer.device
    # A corpus to pretrain on is larger than a user's data, and so is the machine for it.
    cached = cache_bytes(device) * (3 if plan.unnamed or plan.laws else 1)
    if plan.settings.minutes and 4 * sum(map(_points_in, plan.stores)) > _LEAST_CACHED:
        seconds = _DECODING_SHARE * 60 * plan.settings.minutes
        rate = _decoding_rate(plan.request.tokenizer, data.trained.layout.rank)
        cached = min(cached, max(int(4 * rate * seconds), _LEAST_CACHED))
    share = _points_in(data.store) / sum(map(_points_in, plan.stores))
    mirrors = symmetries_of(data.store.description) if mirrored else ()
    return StoreExamples.of(data, request, int(share * cached) + 1, mirrors)


@lru_cache(1)
def _decoding_rate(tokenizer: PhaedraTokenizer, rank: int) -> float:
    return on_main(lambda: points_a_second(tokenizer, rank))


def _points_in(store: TokenStore) -> int:
    spans = (span for split in store.manifest.splits.values() for span in split)
    return store.description.frame_points * sum(span.stop - span.start for span in spans)


def resumed_config(out: Path, settings: Settings) -> PhaedraARConfig | None:
    """An unfinished training goes on with its own network, whatever today's defaults are."""
    checkpoint = on_main(lambda: checkpoints.newest(out)) if settings.resume else None
    if checkpoint is None or not (file := checkpoint.folder / CONFIG_NAME).is_file():
        return None
    is_ours = json.loads(file.read_bytes())["model_type"] == PhaedraARConfig.model_type
    return PhaedraARConfig.from_json_file(file) if is_ours else None


def _base(start: str | Path | TrainedModel) -> tuple[TrainedModel, str]:
    if isinstance(start, TrainedModel):
        return start, start.name
    if not isinstance(start, str | Path):
        raise UsageError(
            f"$from_ is a {type(start).__name__}. Give a Forecaster, or its name or folder.",
            from_=...,
        )
    return TrainedModel.from_pretrained(start), str(start)


def _check_options(preset: str, context: int | None, noise: float | None) -> None:
    if preset not in PRESETS and not stock.is_stock(preset):
        raise UsageError(
            f"Unknown preset {preset!r}. Use {', '.join(PRESETS)}, a causal model type of "
            "transformers such as llama, or the path of a config.json."
        )
    if context is not None and context < 1:
        raise UsageError(
            f"$context is {context}. A prediction needs at least 1 frame.", context=...
        )
    if not 0 <= (noise or 0) < 1000:
        raise UsageError(
            f"$context_noise is {noise}. Give a number of levels from 0, such as 0.5.",
            context_noise=...,
        )


def _knows(base: TrainedModel, store: TokenStore) -> bool:
    """Whether the model was trained on the same tokenizer, variables, grid and time step."""
    new = store.description
    return base.tokenizer.fingerprint == store.fingerprint and any(
        set(source.layout.variables) == set(new.channel_names)
        and (source.description.grid.size, source.description.grid.periodic)
        == (new.grid.size, new.grid.periodic)
        and same_step(new.time_step or 1.0, source.time_step)
        for source in base.sources
    )


def _model_tokenizer(
    stores: Sequence[TokenStore],
    named: str | Path | PhaedraTokenizer | None,
    base: TrainedModel | None,
) -> PhaedraTokenizer:
    """The one that made all these stores. A pretrained model's own copy serves, if it is that."""
    if named is None and base and base.tokenizer.fingerprint == stores[0].fingerprint:
        named = base.tokenizer
    tokenizer = tokenizer_of(stores[0], named)
    for store in stores:
        tokenizer_of(store, tokenizer)
    return tokenizer
