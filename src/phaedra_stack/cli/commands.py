"""One function for each command. Each checks its input first, and loads torch only if needed."""

from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING

import phaedra_data
import phaedra_stack
from phaedra_stack import outputs
from phaedra_stack.cli import printing
from phaedra_stack.cli.evaluation import evaluate as evaluate
from phaedra_stack.cli.inputs import (
    ensemble_options,
    forecaster_and_source,
    open_input,
    quiet_models,
    read_options,
)
from phaedra_stack.errors import UsageError
from phaedra_stack.training.settings import Settings

if TYPE_CHECKING:
    from phaedra_data import Source

DEFAULT_MINUTES = 5.0


def _settings(options: Namespace) -> Settings:
    chosen = {setting.name: getattr(options, setting.name) for setting in fields(Settings)}
    unsaid = options.minutes is None and options.steps is None
    return Settings(**(chosen | {"minutes": DEFAULT_MINUTES} if unsaid else chosen))


def demo(options: Namespace) -> None:
    from phaedra_stack.demo import REPORT, run_demo

    quiet_models()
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
    printing.source(open_input(options))


def encode(options: Namespace) -> None:
    source = open_input(options)
    quiet_models()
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
    quiet_models()
    phaedra_stack.decode_store(store, options.out, options.tokenizer, options.overwrite)
    printing.say(f"Wrote {options.out}")


def training_sources(options: Namespace) -> tuple[list["Source"], list[float] | None]:
    """An entry of a settings file is one source. Its weight is 1 where only others have one."""
    from phaedra_stack.stores.statistics import load_statistics

    sources, entries = [], options.sources or [options]
    for entry in entries:
        own = (
            [open_input(entry)]
            if options.sources
            else phaedra_data.open_sources(entry.files, **read_options(entry))
        )
        known = entry.statistics and load_statistics(entry.statistics)
        sources += [source.with_statistics(known) if known else source for source in own]
    weights = [1.0 if entry.weight is None else entry.weight for entry in entries]
    return sources, weights if any(entry.weight is not None for entry in entries) else None


def train_tokenizer(options: Namespace) -> None:
    settings = _settings(options)
    sources, weights = training_sources(options)
    from phaedra_tokenizer import PhaedraConfig

    quiet_models()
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
    quiet_models()
    flags = {
        key: getattr(options, key)
        for key in ("given", "context", "context_noise", "tokenizer", "overwrite")
    }
    summary = phaedra_stack.train_surrogate(
        stores, options.out, settings, options.preset or "small", options.base, **flags
    )
    printing.training_summary(summary, options.out)


def forecast(options: Namespace) -> None:
    outputs.check_file(options.out, options.overwrite, options.files)
    flags, (forecaster, source) = ensemble_options(options), forecaster_and_source(options)
    forecaster.forecast_to_file(source, options.steps, options.out, options.overwrite, **flags)
    printing.say(f"Wrote {options.out}")


def push(options: Namespace) -> None:
    quiet_models()
    place = {
        "private": options.private or None,
        "revision": options.revision,
        "subfolder": options.subfolder,
    }
    address = phaedra_stack.push_to_hub(
        options.folder, options.repository, options.license, **place
    )
    printing.say(f"Published {address}")
