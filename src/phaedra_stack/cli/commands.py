"""One function for each command. Each checks its input first, and loads torch only if needed."""

import json
from argparse import Namespace
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import phaedra_data
import phaedra_stack
from phaedra_stack import outputs
from phaedra_stack.cli import printing
from phaedra_stack.errors import UsageError
from phaedra_stack.training.settings import Settings

if TYPE_CHECKING:
    from phaedra_data import Source

DEFAULT_MINUTES = 5.0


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
    printing.forecast_scores(scores.curves())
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
        outputs.check_file(
            path, options.overwrite, filter(None, [*options.files, options.reconstruction])
        )
    unused = ["statistics"] if options.model else ["report", "steps", "start"]
    if flag := next((flag for flag in unused if getattr(options, flag) is not None), None):
        raise UsageError(
            f"--{flag} does not apply {'with' if options.model else 'without'} --model. Leave it "
            "out."
        )
    record = _evaluate_model(options) if options.model else _evaluate_fields(options)
    if options.json:
        with outputs.new_file(options.json) as draft:
            draft.write_text(json.dumps(record, indent=2))


def _evaluate_model(options: Namespace) -> dict[str, Any]:
    from phaedra_stack.evaluation.report import forecast_report

    scores = phaedra_stack.evaluate_forecasts(
        *_forecaster_and_source(options), options.steps, options.start
    )
    printing.forecast_scores(scores.curves())
    if options.report:
        with outputs.new_file(options.report) as draft:
            draft.write_text(forecast_report(scores, f"Forecasts of {options.model}"), "utf-8")
    return scores.to_json()


def _evaluate_fields(options: Namespace) -> dict[str, Any]:
    if options.reconstruction:
        source = _open(options)
        from phaedra_stack.evaluation.reconstructions import evaluate_reconstruction

        errors = evaluate_reconstruction(
            source, _open_reconstruction(options, source), options.statistics
        )
    else:
        sources = phaedra_data.open_sources(options.files, **_reading(options))
        _quiet_models()
        errors = phaedra_stack.evaluate_tokenizer(sources, options.tokenizer, options.statistics)
    printing.reconstruction_scores(errors)
    return errors.overall() | {"variables": errors.by_channel()}


def _open_reconstruction(options: Namespace, source: "Source") -> "Source":
    """`decode` writes what the flags chose, and another tool what the whole input held."""
    from phaedra_stack.evaluation.reconstructions import covers_same_frames

    with suppress(phaedra_data.DataError):
        plain = phaedra_data.open_source(
            options.reconstruction, variables=source.description.channel_names
        )
        source.description.align(plain.description, "The reconstruction")
        if covers_same_frames(source, plain):
            return plain
    return phaedra_data.open_source(
        options.reconstruction, **(_reading(options) | {"mask": None, "parameters": ()})
    )


def train_tokenizer(options: Namespace) -> None:
    settings, sources = (
        _settings(options),
        phaedra_data.open_sources(options.files, **_reading(options)),
    )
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
        statistics=options.statistics,
        overwrite=options.overwrite,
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
    forecaster, source = _forecaster_and_source(options)
    forecaster.forecast_to_file(
        source, options.steps, options.out, options.start, options.overwrite
    )
    printing.say(f"Wrote {options.out}")
