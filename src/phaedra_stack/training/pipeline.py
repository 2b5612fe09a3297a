"""Trains or fine-tunes a surrogate on token stores."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, TrainerCallback, set_seed

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.blocks.layers import learn_in_bfloat16
from phaedra_ar.grid.patches import sites_of
from phaedra_data import TokenStore
from phaedra_stack.runtime import has_bfloat16_cpu, on_main
from phaedra_stack.stores.provenance import variable_table
from phaedra_stack.surrogate.loading import FORECASTER_FILE
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.surrogate.steps import is_stock
from phaedra_stack.training.data.batches import Batches, SourceFeed, batch_size_for
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.data.sequences import Sequences
from phaedra_stack.training.engine import folder
from phaedra_stack.training.engine.loop import Summary, train
from phaedra_stack.training.engine.settings import Recipe, Settings
from phaedra_stack.training.pretraining.corpus import Corpus
from phaedra_stack.training.surrogate import networks, physics
from phaedra_stack.training.surrogate.calendar import with_calendar
from phaedra_stack.training.surrogate.climatology import learnt_splits, refit_climatology
from phaedra_stack.training.surrogate.members import fitted_correlations, tune_members
from phaedra_stack.training.surrogate.plan import Plan
from phaedra_stack.training.surrogate.planning import planned
from phaedra_stack.training.surrogate.prior import fitted_prior
from phaedra_stack.training.surrogate.stability import largest_state, with_envelope_if_needed
from phaedra_stack.training.surrogate.token_head import fit_token_head
from phaedra_stack.training.surrogate.validation import SHARES, Validation
from phaedra_stack.training_data import TrainingData
from phaedra_stack.training_data.sampling import Decoded
from phaedra_tokenizer import PhaedraTokenizer, Provenance

RATE, MATRIX_RATE = 0.0045, 0.015
# For stock language models, and for the first version of the GPT.
PLAIN = Recipe(batch_size=2, rate=0.003, matrix_rate=0.01)
WIDE, WIDE_FROM = Recipe(batch_size=8, rate=0.0005, matrix_rate=0.004, mixed_precision=True), 384
# A Fourier filter sees the whole frame, and so can learn a few runs by heart. Its weight decay is
# this over the sites that there are to train on.
FILTER_DECAY_SITES = 6e4
# A validation, and a measurement after the training, each predict this share of the sites that are
# trained on, within these bounds.
_VALIDATED, _MEASURED = (1 / 128, 2**9, 2**15), (1 / 128, 2**9, 2**16)


def train_surrogate(
    stores: TokenStore | Sequence[TokenStore],
    out: str | Path,
    settings: Settings,
    preset: str = "small",
    start: str | Path | TrainedModel | None = None,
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
    drafts: bool | None = None,
) -> Summary:
    """Trains on the stores' training splits, and saves a folder that `Forecaster` loads.

    Args:
        preset: One of `phaedra_ar.PRESETS`; or, for a stock language model, a model type of
            transformers such as `llama`, or the path of a `config.json`.
        start: A surrogate to fine-tune, in place of a new model of the `preset`.
        given: Inputs that are not predicted: variables, forcing series along time alone, and
            `time_of_day`, `season` and `trend`, which come from the dates. Variables without a time
            axis always are. For dated data validation chooses the clocks, unless this has `none`.
        context: The frames that a prediction sees. By default that is as many as `start` sees, or
            as validation chooses for dated data, or else 1.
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
        drafts: False trains the GPT, which reads the ids themselves, and True the draft.
    """
    started, out = time.perf_counter(), Path(out)
    stores = [stores] if isinstance(stores, TokenStore) else stores
    inputs = [*stores, *unnamed, *laws, start, tokenizer, preset]
    with folder.claimed(out, settings.resume, overwrite, inputs):
        plan = planned(
            *(stores, out, settings, preset, start, given, context, tokenizer, context_noise),
            *(task, symmetries, conserve, unnamed, laws, drafts, started),
        )
        plan, examples = with_calendar(plan)
        set_seed(settings.seed)
        examples = [one.of_source(physics.surveyed(one)) for one in examples]
        # Stores that the model cannot tell apart are one source, and the first stands for all.
        firsts = {one.layout.source: one for one in reversed(examples)}
        sources = [firsts[number] for number in range(len(firsts))]
        known = on_main(lambda: _training_data(plan, examples))
        train_network = _train_draft if plan.request.drafts else _train_on_ids
        model, validation, summary = train_network(plan, examples, sources, callbacks)
        validation.restore_best(model)
        folder.save(lambda: _finished(plan, model, validation, known), out, FORECASTER_FILE)
    best = validation.best
    return replace(
        summary,
        error=best and best.error,
        baseline=best and best.baseline,
        best_step=validation.best_step,
        chosen=plan.chosen,
    )


def _train_draft(
    plan: Plan,
    examples: Sequence[StoreExamples],
    sources: Sequence[StoreExamples],
    callbacks: Sequence[TrainerCallback],
) -> tuple[PreTrainedModel, Validation, Summary]:
    """Fits each source's prior, and then trains the network on what the priors leave."""
    corpus, declared = Corpus(plan), physics.declared_conserved(plan)
    if plan.resumed:
        model = PhaedraForCausalLM(plan.resumed, tokenizer=plan.request.tokenizer)
        model.to(plan.request.tokenizer.device)
    else:
        priors = [fitted_prior(s, [*declared, *physics.observed_conserved(s)]) for s in sources]
        model = networks.draft_model(plan, sources, priors, **corpus.settings())
    # Until the draft is trained, only its weights have a loss.
    model.requires_grad_(False).drafting.drafter.requires_grad_(True)
    feeds, weights = corpus.mixed_with([SourceFeed(one) for one in examples])
    every = [*examples, *corpus.examples]
    recipe = _recipe(plan, every, model)
    batch = recipe.global_batch(plan.settings)
    batches = Batches(feeds, weights, plan.settings.seed, batch, plan.context_noise)
    validation = Validation(sources, plan.sites(*_VALIDATED), SHARES, complete=not corpus.examples)
    return model, validation, _train(plan, model, batches, recipe, validation, callbacks)


def _train_on_ids(
    plan: Plan,
    examples: Sequence[StoreExamples],
    sources: Sequence[StoreExamples],
    callbacks: Sequence[TrainerCallback],
) -> tuple[PreTrainedModel, Validation, Summary]:
    """Trains the GPT or a stock language model."""
    model = networks.token_model(plan).to(plan.request.tokenizer.device)
    recipe = _recipe(plan, examples, model)
    batch = recipe.global_batch(plan.settings)
    sequences = Sequences(examples, model, plan.settings.seed, batch, plan.context_noise)
    # Ids are slow to roll out, and token by token most of all. A few long rollouts would choose
    # the weights by luck, so there are more and shorter ones.
    sites, shares = (1, SHARES[-1:]) if is_stock(model) else (plan.sites(*_VALIDATED), SHARES[-3:])
    validation = Validation(sources, sites, shares, complete=True, steps=2)
    return model, validation, _train(plan, model, sequences, recipe, validation, callbacks)


def _train(
    plan: Plan,
    model: PreTrainedModel,
    samples: Any,
    recipe: Recipe,
    validation: Validation,
    callbacks: Sequence[TrainerCallback],
) -> Summary:
    arguments = (plan.out, plan.training_settings(), recipe, plan.identity(), samples.collate)
    learn_in_bfloat16(model, plan.settings.mixed_precision == "auto" and has_bfloat16_cpu())
    summary = train(model, samples, *arguments, callbacks, validation)
    learn_in_bfloat16(model, False)
    return summary


def _recipe(plan: Plan, every: Sequence[StoreExamples], model: PreTrainedModel) -> Recipe:
    is_wide = model.config.hidden_size >= WIDE_FROM
    if is_stock(model) or model.config.is_first_gpt:
        return WIDE if is_wide else PLAIN
    narrow = Recipe(batch_size_for([one.size for one in every]), RATE, MATRIX_RATE)
    return replace(WIDE if is_wide else narrow, filter_decay=_filter_decay(plan, every))


def _filter_decay(plan: Plan, every: Sequence[StoreExamples]) -> float:
    """A steady problem has none, since all of its field bears on each point."""
    sites = sum(
        len(one.windows(1)) * max(1, len(one.symmetries)) * sites_of(one.uncropped().size)
        for one in every
    )
    return FILTER_DECAY_SITES / sites if plan.request.task.in_time else 0.0


def _training_data(plan: Plan, examples: Sequence[StoreExamples]) -> TrainingData:
    decoded = defaultdict(list)
    for one in examples:
        splits = learnt_splits(one, plan.request.drafts)
        frames = Decoded(one.data.store, one.frames.physical, one.frames.capacity, splits)
        decoded[one.layout.source].append(frames)
    return TrainingData.of(
        list(decoded.values()),
        plan.stores,
        {name for one in examples for name in one.layout.predicted},
        plan.base.training_data if plan.base else None,
    )


def _finished(
    plan: Plan, model: PreTrainedModel, validation: Validation, known: TrainingData
) -> TrainedModel:
    """Runs the stages after the training, and scores each source for the card."""
    finish = _finish_draft if plan.request.drafts else _finish_on_ids
    # A foundation model's sources are only a part of what it has to take.
    if plan.request.drafts and validation.complete:
        model.config.largest_state = largest_state(model, validation.sources)
    scores = validation.best_scores(model)
    sources = finish(plan, model, validation.sources)
    origin = plan.base.provenance.inherited(plan.origin) if plan.base else Provenance()
    for store in plan.stores:
        origin = origin.joined(Provenance(**store.manifest.provenance))
    for number, (score, by_channel) in enumerate(scores):
        sources[number] = replace(sources[number], validation=score)
        origin.variables += variable_table(sources[number].description, by_channel)
    trained = TrainedModel(model.eval(), plan.request.tokenizer, sources, origin, "", known)
    for source in sources:
        trained.warn_if_weak(source)
    return trained


def _finish_draft(
    plan: Plan, model: PreTrainedModel, sources: Sequence[StoreExamples]
) -> list[TrainedSource]:
    """Tunes the members, bounds rollouts that need it, and fits the token head and climatology."""
    count, sites = len(sources), plan.sites(*_MEASURED)
    sources = [one.of_source(physics.with_dry_thresholds(model, one, sites)) for one in sources]
    tuning = plan.stage(0.45, steps_share=0.1, most_steps=600 * count)
    sources = tune_members(model, sources, sites, tuning, plan.settings.seed)
    bounded = [
        with_envelope_if_needed(model, one, plan.stage(0.3 / count, 0.5, most_steps=500))
        for one in sources
    ]
    fitting = plan.stage(0.1, steps_share=count, most_steps=300 * count)
    same_ids = [
        s for s in sources if s.data.store.fingerprint == model.config.tokenizer_fingerprint
    ]
    fit_token_head(model, same_ids, 8 * sites, fitting)
    for one in sources:
        refit_climatology(model, one)
    return bounded


def _finish_on_ids(
    plan: Plan, model: PreTrainedModel, sources: Sequence[StoreExamples]
) -> list[TrainedSource]:
    return [replace(s.data.trained, correlations=fitted_correlations(model, s)) for s in sources]
