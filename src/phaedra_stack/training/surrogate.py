"""Trains or fine-tunes a surrogate on token stores."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from transformers import TrainerCallback, set_seed
from transformers.utils import CONFIG_NAME

from phaedra_ar import PRESETS, PhaedraARConfig, PhaedraForCausalLM, stock
from phaedra_data import TokenStore
from phaedra_data.core.times import same_step
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.decoding import tokenizer_of
from phaedra_stack.stores.provenance import variable_table
from phaedra_stack.tasks import task_named
from phaedra_stack.training import folder
from phaedra_stack.training.courses import Course, Plan
from phaedra_stack.training.draft_course import DraftCourse, Physics
from phaedra_stack.training.loading import FORECASTER_FILE
from phaedra_stack.training.loop import Summary, train
from phaedra_stack.training.settings import Settings
from phaedra_stack.training.stores import Request, lay_out
from phaedra_stack.training.token_course import TokenCourse
from phaedra_stack.training.trained import TrainedModel
from phaedra_stack.training_data import TrainingData
from phaedra_tokenizer import PhaedraTokenizer, Provenance


def train_surrogate(
    stores: TokenStore | Sequence[TokenStore],
    out: str | Path,
    settings: Settings,
    preset: str = "small",
    start: str | Path | None = None,
    given: Sequence[str] = (),
    context: int | None = None,
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    overwrite: bool = False,
    context_noise: float | None = None,
    *,
    task: str | None = None,
    symmetries: bool = False,
    conserve: Sequence[str] = (),
    callbacks: Sequence[TrainerCallback] = (),
    unnamed: Sequence[TokenStore] = (),
    laws: Sequence[TokenStore] = (),
    drafts: bool = True,
) -> Summary:
    """Trains on the stores' training splits, and saves a folder that `Forecaster` loads.

    Args:
        preset: One of `phaedra_ar.PRESETS`; or, for a stock language model, a model type of
            transformers such as `llama`, or the path of a `config.json`.
        start: A surrogate to fine-tune, in place of a new model of the `preset`.
        given: Variables that are inputs and not predicted, as those without a time axis always
            are. `time_of_day` and `season` are taken from the dates.
        context: The frames that a prediction sees: by default 1, or as many as `start` does.
        tokenizer: Where the stores' tokenizer is, if not where they say.
        context_noise: The deviation of noise on the context's patch means, in levels of 0.02
            standard deviations. It steadies long rollouts, and costs accuracy in short ones.
        task: `forecast`, `map` or `fill`: by default the first, or that of `start`.
        symmetries: Train on flips and transposes too, with vectors' components transformed.
        conserve: Variables whose area-weighted means a forecast holds.
        unnamed: More stores, of which the model is told nothing, so that it learns to read the
            dynamics from its context and can forecast unknown variables.
        laws: More stores, each of one equation with fixed coefficients. The model learns each under
            a number, and a fine-tuning starts from the one that is most like its data.
        drafts: False trains the network that reads the ids themselves, as `compact-flows` does.
    """
    stores, out = [stores] if isinstance(stores, TokenStore) else stores, Path(out)
    _check_options(preset, context, context_noise)
    all_stores = [*stores, *unnamed, *laws]
    inputs = [*all_stores, start, tokenizer, preset]
    with folder.claimed(out, settings.resume, overwrite, inputs):
        base = TrainedModel.from_pretrained(start) if start else None
        is_stock = not isinstance(base.model, PhaedraForCausalLM) if base else preset not in PRESETS
        drafts = drafts and not is_stock and not (settings.resume and _began_on_ids(out))
        chosen = task_named(task or (base.task if base else "forecast"))
        needs_draft = symmetries or conserve or unnamed or laws or not chosen.in_time
        if base and not base.drafts and not needs_draft and all(_knows(base, s) for s in stores):
            # A draft would take only the frame level, and forget what the rest knows of this data.
            drafts = False
        if needs_draft and not drafts:
            raise UsageError(
                "$task, $symmetries and $conserve need a model that drafts fields. Leave them out, "
                "or start a new training with $preset.",
                **dict.fromkeys(("task", "symmetries", "conserve"), ...),
                preset="small",
            )
        if not chosen.in_time and (context or 1) > 1:
            raise UsageError(f"A {chosen.name} sees one frame. Leave out $context.", context=...)
        request = Request(
            _shared_tokenizer(all_stores, tokenizer, base),
            given,
            base.ranges if base else {},
            context or (base.context if base and chosen.in_time else 1),
            chosen,
            drafts,
        )
        data = lay_out(stores, request)
        plan = Plan(data, request, settings, str(start or preset), base, context_noise)
        set_seed(settings.seed)
        physics = Physics(symmetries, tuple(conserve))
        course: Course = DraftCourse(plan, physics, unnamed, laws) if drafts else TokenCourse(plan)
        summary = train(
            *(course.model, course.samples, out, settings, course.recipe, course.identity),
            *(course.collate, callbacks, course.monitor),
        )
        origin = base.provenance.inherited(start) if base else Provenance()
        for store in all_stores:
            origin = origin.joined(Provenance(**store.manifest.provenance))
        folder.save(
            lambda: _finished(course, plan, summary, origin, all_stores), out, FORECASTER_FILE
        )
    if best := getattr(course.monitor, "best", None):
        return replace(summary, error=best.error, baseline=best.baseline, best_step=best.step)
    return summary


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


def _began_on_ids(out: Path) -> bool:
    """The first release trained the network that reads ids, and its checkpoints go on as that."""
    for file in (file for file in outputs.MODEL.unfinished(out) if file.name == CONFIG_NAME):
        with suppress(ValueError):
            config = json.loads(file.read_bytes())
            if config.get("model_type") == PhaedraARConfig.model_type:
                return not config.get("drafts")
    return False


def _shared_tokenizer(
    stores: Sequence[TokenStore],
    named: str | Path | PhaedraTokenizer | None,
    base: TrainedModel | None,
) -> PhaedraTokenizer:
    """A pretrained model's own copy serves, if it is the one that made the stores."""
    if named is None and base and base.tokenizer.fingerprint == stores[0].fingerprint:
        named = base.tokenizer
    tokenizer = tokenizer_of(stores[0], named)
    for store in stores:
        tokenizer_of(store, tokenizer)
    return tokenizer


def _finished(
    course: Course, plan: Plan, summary: Summary, origin: Provenance, stores: Sequence[TokenStore]
) -> TrainedModel:
    finished, first = course.finish(summary), plan.data[0]
    for source, scores in finished:
        origin.variables += variable_table(source.description, scores)
    course.model.config.parameter_defaults = first.trained.constant_conditions(first.ranges)
    sources = [source for source, _ in finished]
    known = TrainingData.of(
        [[data.store for data in plan.data if data.trained.layout == s.layout] for s in sources],
        stores,
        {name for source in sources for name in source.layout.predicted},
        plan.request.tokenizer,
        plan.base.training_data if plan.base else None,
    )
    return TrainedModel(
        course.model, plan.request.tokenizer, sources, first.ranges, origin, training_data=known
    )
