"""Trains or fine-tunes a surrogate on token stores."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, set_seed

from phaedra_ar import PRESETS, PhaedraARConfig, PhaedraForCausalLM, Vocabulary, stock
from phaedra_data import TokenStore
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.forecasting.loading import FORECASTER_FILE
from phaedra_stack.forecasting.sources import HOLES, TrainedSource, source_scalars
from phaedra_stack.stores.decoding import tokenizer_of
from phaedra_stack.stores.provenance import variable_table
from phaedra_stack.training import folder
from phaedra_stack.training.loop import Summary, train
from phaedra_stack.training.sequences import CONTEXT_NOISE, Sequences, StoreSequences
from phaedra_stack.training.settings import Recipe, Settings
from phaedra_stack.training.stores import lay_out
from phaedra_stack.training.validation import one_step_scores, with_fitted_noise
from phaedra_tokenizer import PhaedraTokenizer, Provenance

# Fine-tuning on a new equation did worse at half these rates.
RECIPE = Recipe(batch_size=2, rate=0.003, matrix_rate=0.01)
WIDE = Recipe(batch_size=8, rate=0.0005, matrix_rate=0.004, mixed_precision=True)
WIDE_FROM = 384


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
        context_noise: The deviation, in levels, of noise on the context's amplitudes: by default
            0.3. More steadies long rollouts, and costs accuracy in short ones.
    """
    stores, out = [stores] if isinstance(stores, TokenStore) else stores, Path(out)
    with folder.claimed(out, settings.resume, overwrite, [*stores, start, tokenizer, preset]):
        base = Forecaster.from_pretrained(start) if start else None
        tokenizer = tokenizer_of(stores[0], base.tokenizer if base else tokenizer)
        for store in stores:
            tokenizer_of(store, tokenizer)
        data = lay_out(stores, tokenizer, given, base.ranges if base else {})
        if context is None:
            context = base.context if base else 1
        if context < 1:
            raise UsageError(f"--context is {context}. A prediction needs at least 1 frame.")
        noise = CONTEXT_NOISE if context_noise is None else context_noise
        if not 0 <= noise < 1000:
            raise UsageError(
                f"--context-noise is {noise}. Give a number of levels from 0, such as 0.5."
            )
        set_seed(settings.seed)
        model = _model(base, preset, [own.trained for own in data], tokenizer, context)
        recipe = WIDE if model.config.hidden_size >= WIDE_FROM else RECIPE
        samples = Sequences(data, model, settings.seed, recipe.global_batch(settings), noise)
        checksums = [sorted(store.manifest.checksums.values()) for store in stores]
        facts = [
            checksums,
            [own.trained.layout for own in data],
            str(start or preset),
            context,
            noise,
        ]
        summary = train(model, samples, out, settings, recipe, facts, samples.collate)
        origin = base.provenance.inherited(start) if base else Provenance()
        folder.save(lambda: _finished(model, tokenizer, data, origin), out, FORECASTER_FILE)
    return summary


def _model(
    base: Forecaster | None,
    preset: str,
    sources: list[TrainedSource],
    tokenizer: PhaedraTokenizer,
    context: int,
) -> PreTrainedModel:
    layout, streams = sources[0].layout, tokenizer.streams
    shared: dict[str, Any] = {"context": context, "tokenizer_fingerprint": tokenizer.fingerprint}
    if base and not isinstance(base.model, PhaedraForCausalLM):
        _check_stock(sources)
        if (layout, context) != (base.sources[0].layout, base.context):
            raise UsageError(
                "A stock language model knows one grid, context and set of variables. Fine-tune "
                "it on the same, or train a new one with --preset."
            )
        return base.model
    if not base and preset not in PRESETS and stock.is_stock(preset):
        _check_stock(sources)
        return stock.stock_model(preset, layout, **shared)
    if not all(stream.ordered for stream in streams.values()):
        raise UsageError(
            "The ids of a learned codebook have no order, and this model predicts ids as numbers. "
            "Encode with an FSQ tokenizer, or use --preset llama."
        )
    for key, kind in (("variable_names", "variables"), ("parameter_names", "parameters")):
        names = [name for source in sources for name in getattr(source.layout, kind)]
        shared[key] = [*(getattr(base.model.config, key) if base else ()), *names]
    if base and isinstance(base.model, PhaedraForCausalLM):
        return base.model.adapted(layout, **shared)
    if preset not in PRESETS:
        raise UsageError(
            f"Unknown preset {preset!r}. Use {', '.join(PRESETS)}, a causal model type of "
            "transformers such as llama, or the path of a config.json."
        )
    levels = [list(stream.levels) for stream in streams.values()]
    config = PhaedraARConfig.from_preset(
        preset, layout, stream_names=list(streams), stream_levels=levels, **shared
    )
    return PhaedraForCausalLM(config, Vocabulary(streams.values()))


def _check_stock(sources: list[TrainedSource]) -> None:
    layout = sources[0].layout
    if {*layout.parameters} - {HOLES} or any(source.layout != layout for source in sources):
        raise UsageError(
            "A stock language model reads only ids: no parameters or clocks, and nothing that "
            "tells unlike stores apart. Leave those out, or use the preset small."
        )
    if layout.parameters:
        warnings.warn("A stock language model is not told where the holes are.", stacklevel=2)


def _finished(
    model: PreTrainedModel,
    tokenizer: PhaedraTokenizer,
    data: list[StoreSequences],
    origin: Provenance,
) -> Forecaster:
    """Stores that the model cannot tell apart are one source."""
    distinct: dict[str, StoreSequences] = {}
    for own in data:
        distinct.setdefault(repr((own.trained.layout, source_scalars(own.store.description))), own)
        origin = origin.joined(Provenance(**own.store.manifest.provenance))
    for own in distinct.values():
        scores = one_step_scores(model, tokenizer, own)
        origin.variables += variable_table(own.store.description, scores)
    model.config.parameter_defaults = data[0].trained.constant_conditions(data[0].ranges)
    sources = [with_fitted_noise(model, own) for own in distinct.values()]
    return Forecaster(model, tokenizer, sources, data[0].ranges, origin)
