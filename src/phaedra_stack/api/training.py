"""Tokenizers and surrogates are trained."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from phaedra_data import Source
from phaedra_data.sampling.splits import SplitLike
from phaedra_data.statistics.published import completed_statistics
from phaedra_stack.api.inputs import (
    READING,
    Data,
    ModelLike,
    Names,
    StoreLike,
    TokenizerLike,
    as_list,
    check_keywords,
    source_of,
    sources_of,
    store_of,
)
from phaedra_stack.api.quiet import without_loading_bars
from phaedra_stack.api.settings_file import SOURCE_KEYS, takes_settings_file, with_settings_file
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_stack.training.engine.settings import Settings
from phaedra_stack.words import as_names

if TYPE_CHECKING:
    from transformers import TrainerCallback

    from phaedra_stack.forecasting.forecaster import Forecaster
    from phaedra_stack.training.engine.loop import Summary

DEFAULT_MINUTES = 5.0
# Whether each network drafts.
NETWORKS = {"draft": True, "gpt": False}


@without_loading_bars()
@takes_settings_file
def train_tokenizer(
    sources: Data | Sequence[Data | Mapping[str, Any]] | None = None,
    out: str | Path | None = None,
    *,
    statistics: StatisticsLike | None = None,
    overwrite: bool = False,
    recipe: str | None = None,
    preset: str | None = None,
    from_: str | Path | None = None,
    backbone: str | None = None,
    split: SplitLike = None,
    minutes: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    save_steps: int | None = None,
    seed: int | None = None,
    resume: bool | None = None,
    compile: bool | None = None,
    mixed_precision: str | None = None,
    report_to: str | None = None,
    config: str | Path | None = None,
    callbacks: "Sequence[TrainerCallback]" = (),
    **reading: Any,
) -> "Summary":
    """Trains a tokenizer and saves it in `out`, which `encode` then takes as its `tokenizer`.

    `minutes` to `report_to` are the fields of `Settings`.

    Args:
        sources: The data. In a list, a mapping is one source: its `files`, and any of `weight`,
            `statistics` and the reading options.
        preset, backbone: What to train from scratch.
        from_: A tokenizer to fine-tune instead.
        split: Shares such as (0.8, 0.1, 0.1), or "train" to train on every frame.
        recipe: `paper` or `quick`. By default, the backbone decides.
        config: A YAML file with any of these keywords. Those of the call win.
        callbacks: For `transformers.Trainer`.
    """
    chosen = _settings(locals())
    folder = _checked_out(sources, out)
    _at_most_one(preset=preset, from_=from_)
    if backbone and from_:
        raise UsageError(
            "A trained tokenizer keeps its backbone. Leave out $backbone, or use $preset.",
            backbone=...,
            preset=...,
        )
    opened, shares = training_sources(sources, statistics, reading)
    from phaedra_stack.training import tokenizer as training
    from phaedra_tokenizer import PhaedraConfig

    start: PhaedraConfig | str | Path | None = from_
    if preset or backbone:
        changes = {"backbone": backbone} if backbone else {}
        start = PhaedraConfig.from_preset(preset or f"{backbone}-4x4", **changes)
    return training.train_tokenizer(
        opened, folder, chosen, start, shares, None, overwrite, recipe, as_list(callbacks), split
    )


@without_loading_bars()
@takes_settings_file
def train_ar(
    stores: "StoreLike | Sequence[StoreLike] | None" = None,
    out: str | Path | None = None,
    *,
    network: str | None = None,
    preset: str | None = None,
    from_: "ModelLike | None" = None,
    task: str | None = None,
    given: Names = (),
    symmetries: bool = False,
    conserve: Names = (),
    context: int | None = None,
    context_noise: float | None = None,
    tokenizer: "TokenizerLike | None" = None,
    minutes: float | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    save_steps: int | None = None,
    seed: int | None = None,
    resume: bool | None = None,
    compile: bool | None = None,
    mixed_precision: str | None = None,
    report_to: str | None = None,
    config: str | Path | None = None,
    callbacks: "Sequence[TrainerCallback]" = (),
    overwrite: bool = False,
) -> "Forecaster":
    """Trains a surrogate on token stores, saves it in `out`, and returns it.

    `minutes` to `report_to` are the fields of `Settings`.

    Args:
        network: `draft`, which reads and writes fields and is the default, or `gpt`, which reads
            and writes ids.
        preset: What to train from scratch: by default `small`.
        from_: A surrogate to fine-tune instead.
        task: `forecast`, `map` or `fill`: by default the first, or that of `from_`.
        given: Inputs that are not predicted: variables, forcing series, `time_of_day`, `season`
            and `trend`. For dated data validation chooses the clocks, unless this has `none`.
        symmetries: Train on flips and transposes too, with vectors' components transformed.
        conserve: Variables whose area-weighted means a forecast holds.
        context: The frames that a prediction sees: by default 1, or for dated data what validation
            chooses.
        tokenizer: Where the stores' tokenizer is, if it has moved.
        config: A YAML file with any of these keywords. Those of the call win.
        callbacks: For `transformers.Trainer`.
    """
    chosen = _settings(locals())
    folder = _checked_out(stores, out)
    _at_most_one(preset=preset, from_=from_)
    if (drafts := NETWORKS.get(str(network).strip().lower())) is None and network is not None:
        raise UsageError(f"$network is unknown. Use {' or '.join(NETWORKS)}.", network=network)
    opened = [store_of(store) for store in as_list(stores)]
    from phaedra_stack.forecasting.forecaster import Forecaster
    from phaedra_stack.training.pipeline import train_surrogate

    summary = train_surrogate(
        opened,
        folder,
        chosen,
        preset or "small",
        from_,
        as_names(given),
        context,
        tokenizer,
        overwrite,
        context_noise,
        task=task,
        symmetries=symmetries,
        conserve=as_names(conserve),
        callbacks=as_list(callbacks),
        drafts=drafts,
    )
    trained = Forecaster.from_pretrained(folder)
    trained.training = summary
    return trained


def training_sources(
    sources: Any, statistics: StatisticsLike | None, reading: Mapping[str, Any]
) -> tuple[list[Source], list[float] | None]:
    """The sources and their weights. A weight is 1 where only others have one."""

    def measured(source: Source, known: StatisticsLike | None) -> Source:
        if known is None:
            return source
        return source.with_statistics(completed_statistics(source, load_statistics(known)))

    def is_entry(one: object) -> bool:
        return isinstance(one, Mapping) and not isinstance(one, xr.Dataset)

    if not any(map(is_entry, as_list(sources))):
        return [measured(source, statistics) for source in sources_of(sources, reading)], None
    opened, weights = [], []
    for one in as_list(sources):
        entry = dict(one) if is_entry(one) else {"files": one}
        check_keywords(entry, SOURCE_KEYS)
        if "files" not in entry:
            raise UsageError("A source is a mapping without the key 'files'. Add it.")
        weights.append(entry.pop("weight", None))
        files, known = entry.pop("files"), entry.pop("statistics", statistics)
        opened.append(measured(source_of(files, {**reading, **entry}), known))
    weighted = any(weight is not None for weight in weights)
    return opened, [1.0 if w is None else w for w in weights] if weighted else None


def sources_in(config: Path) -> tuple[list[Source], list[float] | None]:
    """What `train_tokenizer` would train on with this settings file."""
    keywords = with_settings_file(config, train_tokenizer, {})
    reading = {key: value for key, value in keywords.items() if key in READING}
    return training_sources(keywords.get("sources"), keywords.get("statistics"), reading)


def _settings(keywords: Mapping[str, Any]) -> Settings:
    chosen = {f.name: keywords[f.name] for f in fields(Settings) if keywords[f.name] is not None}
    _at_most_one(minutes=keywords["minutes"], steps=keywords["steps"])
    defaults: dict[str, Any] = {} if "steps" in chosen else {"minutes": DEFAULT_MINUTES}
    return Settings(**defaults | chosen)


def _checked_out(data: object, out: str | Path | None) -> Path:
    if not as_list(data) or out is None:
        raise UsageError(
            "Name the data to train on, and $out, here or in $config.", out=..., config=...
        )
    return Path(out)


def _at_most_one(**rivals: object) -> None:
    if len(names := [name for name, value in rivals.items() if value is not None]) > 1:
        message = f"${names[0]} and ${names[1]} exclude each other. Leave one out."
        raise UsageError(message, **dict.fromkeys(names, ...))
