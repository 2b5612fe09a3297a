"""One function for each command. Each checks its input first, and loads torch only if needed."""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import phaedra_data
import phaedra_stack
from phaedra_data.names import listing
from phaedra_stack import outputs
from phaedra_stack.cli import printing
from phaedra_stack.errors import UsageError
from phaedra_stack.training.settings import Settings

if TYPE_CHECKING:
    from phaedra_data import Source

DEFAULT_MINUTES = 5.0
_OF_FIELDS = ("tokenizer", "reconstruction", "statistics")
_OF_FORECASTS = ("steps", "start", "members", "seed", "every", "climatology")


def _reading(options: Namespace) -> dict[str, Any]:
    flags = {flag.name: getattr(options, flag.name) for flag in fields(phaedra_data.ReadOptions)}
    select: dict[str, str] = {}
    for axis, values in options.select:
        select[axis] = f"{select[axis]},{values}" if axis in select else values
    return flags | {"select": select, "rename": dict(options.rename)}


def _open(options: Namespace, **changes: Any) -> "Source":
    return phaedra_data.open_source(options.files, **(_reading(options) | changes))


def _settings(options: Namespace) -> Settings:
    chosen = {setting.name: getattr(options, setting.name) for setting in fields(Settings)}
    unsaid = options.minutes is None and options.steps is None
    return Settings(**(chosen | {"minutes": DEFAULT_MINUTES} if unsaid else chosen))


def _quiet_models() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


def _forecaster_and_source(options: Namespace) -> tuple["phaedra_stack.Forecaster", "Source"]:
    _quiet_models()
    forecaster = phaedra_stack.Forecaster.from_pretrained(options.model)
    return forecaster, _open(
        options, parameters=list({*options.parameters, *forecaster.parameters})
    )


def demo(options: Namespace) -> None:
    from phaedra_stack.demo import REPORT, run_demo

    _quiet_models()
    scores = run_demo(
        options.out, options.minutes, options.trajectories, options.resolution, options.overwrite
    )
    printing.forecast_scores(scores)
    printing.say(f"Open {options.out / REPORT}")


def simulate(options: Namespace) -> None:
    from phaedra_data.simulate import simulate

    outputs.check_file(options.out, options.overwrite)
    with outputs.new_file(options.out) as draft:
        sizes = options.trajectories, options.seed, options.resolution, options.frames
        simulate(options.family, draft, *sizes, conserved=options.conserved)
    printing.say(f"Wrote {options.out}")


def inspect(options: Namespace) -> None:
    printing.source(_open(options))


def encode(options: Namespace) -> None:
    source = _open(options)
    _quiet_models()
    flags = {
        key: getattr(options, key)
        for key in ("tokenizer", "statistics", "split", "augment", "resume", "overwrite")
    }
    errors = phaedra_stack.encode_source(source, options.out, **flags)
    printing.skipped_fields(source)
    printing.reconstruction_scores(errors)
    printing.say(f"Wrote {options.out}")


def decode(options: Namespace) -> None:
    store = phaedra_data.TokenStore(options.store)
    _quiet_models()
    phaedra_stack.decode_store(store, options.out, options.tokenizer, options.overwrite)
    printing.say(f"Wrote {options.out}")


def evaluate(options: Namespace) -> None:
    for path in filter(None, (options.json, options.report)):
        outputs.check_file(path, options.overwrite, [*options.files, *options.reconstruction])
    unused = _OF_FIELDS if options.model else _OF_FORECASTS
    if flag := next((flag for flag in unused if getattr(options, flag) not in (None, [])), None):
        raise UsageError(
            f"--{flag} does not apply {'with' if options.model else 'without'} --model. Leave it "
            "out."
        )
    record, page = _evaluate_model(options) if options.model else _evaluate_fields(options)
    for path, text in (
        (options.json, lambda: json.dumps(record, indent=2)),
        (options.report, page),
    ):
        if path:
            with outputs.new_file(path) as draft:
                draft.write_text(text(), "utf-8")


def _ensemble(options: Namespace) -> dict[str, Any]:
    if options.seed is not None and options.members is None:
        raise UsageError("The default forecast is deterministic. Pass --members with --seed.")
    return {"start": options.start, "members": options.members, "seed": options.seed or 0}


def _evaluate_model(options: Namespace) -> tuple[dict[str, Any], Callable[[], str]]:
    from phaedra_stack.evaluation.forecast_report import forecast_report

    flags = _ensemble(options) | {"every": options.every}
    if options.climatology:
        flags["climatology"] = phaedra_data.open_source(
            options.climatology, **_reading(options) | {"select": {}}
        )
    scores = phaedra_stack.evaluate_forecasts(
        *_forecaster_and_source(options), options.steps, **flags
    )
    printing.forecast_scores(scores)
    return scores.to_json(), lambda: forecast_report(
        scores, f"Forecasts of {Path(options.model).name}"
    )


def _evaluate_fields(options: Namespace) -> tuple[dict[str, Any], Callable[[], str]]:
    """With several to compare, the record has an entry for each under `models`."""
    files, results = options.reconstruction, {}
    sources = (
        [_open(options)] if files else phaedra_data.open_sources(options.files, **_reading(options))
    )
    from phaedra_stack.evaluation import reconstructions, tokenizer_report
    from phaedra_stack.runtime import DEFAULT_TOKENIZER, load_tokenizer

    _quiet_models()
    names = options.tokenizer or ([] if files else [DEFAULT_TOKENIZER])
    tokenizers = {name: load_tokenizer(name) for name in names}
    sources = [reconstructions.with_scoring_statistics(s, options.statistics) for s in sources]
    others = {file: _open_reconstruction(options, file, sources[0]) for file in files}
    for name, tokenizer in tokenizers.items():
        results[name] = reconstructions.evaluate_tokenizer(sources, tokenizer)
    for file, other in others.items():
        results[file] = reconstructions.evaluate_reconstruction(sources[0], other)
    for name, scores in results.items():
        printing.reconstruction_scores(scores, name if len(results) > 1 else None)
    records = {name: scores.to_json() for name, scores in results.items()}
    title = f"Reconstructions of {listing([s.description.origins[0] for s in sources], 3)}"
    return (
        {"models": records} if len(records) > 1 else records.popitem()[1],
        lambda: tokenizer_report.tokenizer_report(results, title),
    )


def _open_reconstruction(options: Namespace, file: str, source: "Source") -> "Source":
    """`decode` writes what the flags chose, and another tool what the whole input held."""
    from phaedra_stack.evaluation.reconstructions import covers_same_frames

    with suppress(phaedra_data.DataError):
        plain = phaedra_data.open_source(file, variables=source.description.channel_names)
        source.description.align(plain.description, "The reconstruction")
        if covers_same_frames(source, plain):
            return plain
    return phaedra_data.open_source(file, **(_reading(options) | {"mask": None, "parameters": ()}))


def training_sources(options: Namespace) -> tuple[list["Source"], list[float] | None]:
    """An entry of a settings file is one source. Its weight is 1 where only others have one."""
    from phaedra_stack.statistics import load_statistics

    sources, entries = [], options.sources or [options]
    for entry in entries:
        own = (
            [_open(entry)]
            if options.sources
            else phaedra_data.open_sources(entry.files, **_reading(entry))
        )
        known = entry.statistics and load_statistics(entry.statistics)
        sources += [source.with_statistics(known) if known else source for source in own]
    weights = [1.0 if entry.weight is None else entry.weight for entry in entries]
    return sources, weights if any(entry.weight is not None for entry in entries) else None


def train_tokenizer(options: Namespace) -> None:
    settings = _settings(options)
    sources, weights = training_sources(options)
    from phaedra_tokenizer import PhaedraConfig

    _quiet_models()
    if options.base and options.backbone:
        raise UsageError(
            "A trained tokenizer keeps its backbone. Leave out --backbone, or use --preset."
        )
    preset = options.preset or f"{options.backbone or 'compact'}-4x4"
    changes = {"backbone": options.backbone} if options.backbone else {}
    start = options.base or PhaedraConfig.from_preset(preset, **changes)
    summary = phaedra_stack.train_tokenizer(
        sources,
        options.out,
        settings,
        start,
        weights,
        overwrite=options.overwrite,
        recipe=options.recipe,
    )
    printing.training_summary(summary, options.out)


def train_ar(options: Namespace) -> None:
    settings, stores = (
        _settings(options),
        [phaedra_data.TokenStore(path) for path in options.stores],
    )
    _quiet_models()
    flags = {key: getattr(options, key) for key in ("given", "context", "tokenizer", "overwrite")}
    summary = phaedra_stack.train_surrogate(
        stores, options.out, settings, options.preset or "small", options.base, **flags
    )
    printing.training_summary(summary, options.out)


def forecast(options: Namespace) -> None:
    outputs.check_file(options.out, options.overwrite, options.files)
    flags, (forecaster, source) = _ensemble(options), _forecaster_and_source(options)
    forecaster.forecast_to_file(source, options.steps, options.out, options.overwrite, **flags)
    printing.say(f"Wrote {options.out}")


def push(options: Namespace) -> None:
    _quiet_models()
    place = {
        "private": options.private or None,
        "revision": options.revision,
        "subfolder": options.subfolder,
    }
    address = phaedra_stack.push_to_hub(
        options.folder, options.repository, options.license, **place
    )
    printing.say(f"Published {address}")
