"""The `evaluate` command."""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import phaedra_data
import phaedra_stack
from phaedra_data.core.names import listing
from phaedra_stack import outputs
from phaedra_stack.cli import printing
from phaedra_stack.cli.inputs import (
    ensemble_options,
    forecaster_and_source,
    open_input,
    quiet_models,
    read_options,
)
from phaedra_stack.errors import UsageError

if TYPE_CHECKING:
    from phaedra_data import Source

_OF_FIELDS = ("tokenizer", "reconstruction", "statistics")
_OF_FORECASTS = ("steps", "start", "members", "seed", "every", "climatology")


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


def _evaluate_model(options: Namespace) -> tuple[dict[str, Any], Callable[[], str]]:
    from phaedra_stack.evaluation.forecast_report import forecast_report

    flags = ensemble_options(options) | {"every": options.every}
    if options.climatology:
        flags["climatology"] = phaedra_data.open_source(
            options.climatology, **read_options(options) | {"select": {}}
        )
    scores = phaedra_stack.evaluate_forecasts(
        *forecaster_and_source(options), options.steps, **flags
    )
    printing.forecast_scores(scores)
    return scores.to_json(), lambda: forecast_report(
        scores, f"Forecasts of {Path(options.model).name}"
    )


def _evaluate_fields(options: Namespace) -> tuple[dict[str, Any], Callable[[], str]]:
    """With several to compare, the record has an entry for each under `models`."""
    files, results = options.reconstruction, {}
    sources = (
        [open_input(options)]
        if files
        else phaedra_data.open_sources(options.files, **read_options(options))
    )
    from phaedra_stack.evaluation import reconstructions, tokenizer_report
    from phaedra_stack.runtime import DEFAULT_TOKENIZER, load_tokenizer

    quiet_models()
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
    return phaedra_data.open_source(
        file, **(read_options(options) | {"mask": None, "parameters": ()})
    )
