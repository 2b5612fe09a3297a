"""Reconstructions and surrogates are scored."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from phaedra_data import DataError, Source
from phaedra_data.core.names import listing
from phaedra_stack import outputs
from phaedra_stack.api.inputs import (
    Data,
    ModelLike,
    TokenizerLike,
    as_list,
    ensemble_seed,
    forecaster_of,
    input_of,
    opened,
    source_of,
    sources_of,
)
from phaedra_stack.api.quiet import without_loading_bars
from phaedra_stack.errors import UsageError
from phaedra_stack.evaluation.names import distinct_names, short_name

if TYPE_CHECKING:
    from phaedra_stack.stores.statistics import StatisticsLike

# Refuses the outputs if they are among these opened inputs.
Protect = Callable[[Sequence[object]], None]


@dataclass
class _Result:
    scores: xr.Dataset
    record: dict[str, Any]
    page: Callable[[], str]


@without_loading_bars()
def evaluate(
    data: Data | Sequence[Data],
    *,
    tokenizer: "TokenizerLike | Sequence[TokenizerLike] | None" = None,
    reconstruction: Data | Sequence[Data] | None = None,
    statistics: "StatisticsLike | None" = None,
    model: "ModelLike | None" = None,
    steps: int | None = None,
    start: int | None = None,
    every: int | None = None,
    state: str | None = None,
    members: int | None = None,
    seed: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    climatology: Data | None = None,
    against: "ModelLike | None" = None,
    split: str | None = None,
    json: str | Path | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> xr.Dataset:
    """Scores a surrogate, or else tokenizers and other tools' reconstructions, on `data`.

    A fill is scored on holes that are made for it, the same for every model.
    The result has a `variable` axis; a forecast's has a `step` axis too, and that of several
    tokenizers or reconstructions a `model` axis.

    Args:
        steps: How many to forecast: by default up to 20.
        every: Start another forecast after each this many frames.
        members: Also score an ensemble of this size.
        temperature, top_p: Shape the members of a model that reads ids, as in `forecast`.
        climatology: The data whose means are baselines. By default the model's training data.
        against: Another surrogate of the same data, to score beside `model`.
        split: "all" also scores the frames that the model was trained on.
        json, report: Where to write every score, and a page with pictures.
    """
    of_fields: dict[str, Any] = {"tokenizer": tokenizer, "reconstruction": reconstruction}
    of_fields |= {"statistics": statistics}
    of_model: dict[str, Any] = {"steps": steps, "start": start, "every": every, "state": state}
    of_model |= {"members": members, "seed": seed, "climatology": climatology, "against": against}
    of_model |= {"split": split, "temperature": temperature, "top_p": top_p}
    if model is None:
        _refuse_any(of_model, "without $model", model=...)
    else:
        _refuse_any(of_fields, "with $model", model=...)
    named = [data, tokenizer, reconstruction, statistics, model, climatology, against]

    def protect(read: Sequence[object]) -> None:
        for path in filter(None, (json, report)):
            outputs.check_file(Path(path), overwrite, read)

    inputs = [one for several in named for one in as_list(several)]
    with outputs.new_files([json, report], overwrite, inputs) as (json_draft, report_draft):
        if model is None:
            result = _of_fields(data, reading, protect, **of_fields)
        else:
            result = _of_model(data, reading, protect, model, **of_model)
        if json_draft:
            json_draft.write_text(dumps(result.record, indent=2), "utf-8")
        if report_draft:
            report_draft.write_text(result.page(), "utf-8")
    return result.scores


def _refuse_any(options: Mapping[str, Any], case: str, **named: Any) -> None:
    for name in (name for name, value in options.items() if as_list(value)):
        raise UsageError(f"${name} does not apply {case}. Leave it out.", **{name: ...}, **named)


def _of_model(
    data: Any,
    reading: Mapping[str, Any],
    protect: Protect,
    model: ModelLike,
    members: int | None,
    seed: int | None,
    climatology: Any,
    against: "ModelLike | None",
    split: str | None,
    **of_forecasts: Any,
) -> _Result:
    shared: dict[str, Any] = {"members": members, "seed": ensemble_seed(members, seed)}
    shared["split"] = split
    forecaster = forecaster_of(model)
    from phaedra_stack.forecasting.regridded import on_models_grid, reading_defaults

    source = input_of(forecaster, data, reading)
    if climatology is not None:
        same_reading = {} if isinstance(climatology, Source) else {**reading, "select": {}}
        means = source_of(climatology, same_reading, **reading_defaults(forecaster))
        shared["climatology"] = on_models_grid(forecaster, means)
    protect([source, shared.get("climatology")])
    from phaedra_stack.evaluation.forecasts import evaluate_forecasts
    from phaedra_stack.evaluation.predictions import evaluate_predictions

    if forecaster.task == "forecast":
        shared["against"] = None if against is None else forecaster_of(against)
        asked = {name: value for name, value in of_forecasts.items() if value is not None}
        scores = evaluate_forecasts(forecaster, source, **shared, **asked)
    else:
        of_forecasts["against"] = against
        _refuse_any(of_forecasts, f"to a {forecaster.task}, which takes no steps in time")
        scores = evaluate_predictions(forecaster, source, **shared)

    def page() -> str:
        from phaedra_stack.evaluation.forecast_report import forecast_report

        other = "" if against is None else f". The other model is {_name(against)}"
        return forecast_report(scores, f"Scores of {_name(model)}{other}")

    return _Result(scores.to_xarray(), scores.to_json(), page)


def _name(model: ModelLike) -> str:
    return short_name(model) if isinstance(model, str | Path) else "the surrogate"


def _of_fields(
    data: Any,
    reading: Mapping[str, Any],
    protect: Protect,
    tokenizer: Any,
    reconstruction: Any,
    statistics: "StatisticsLike | None",
) -> _Result:
    """With several to compare, the record has an entry for each under `models`."""
    given = _by_name(as_list(reconstruction), "reconstruction")
    sources = [source_of(data, reading)] if given else sources_of(data, reading)
    from phaedra_stack.evaluation import reconstructions
    from phaedra_stack.runtime import default_tokenizer, load_tokenizer

    default = [] if given else [default_tokenizer(sources[0].description.grid.rank)]
    named = _by_name(as_list(tokenizer) or default, "tokenizer", given)
    tokenizers = {name: load_tokenizer(one) for name, one in named.items()}
    others = {name: _reconstruction(one, sources[0], reading) for name, one in given.items()}
    protect([*sources, *others.values()])
    sources = [reconstructions.with_scoring_statistics(s, statistics) for s in sources]
    results = {n: reconstructions.evaluate_tokenizer(sources, t) for n, t in tokenizers.items()}
    for name, other in others.items():
        results[name] = reconstructions.evaluate_reconstruction(sources[0], other)

    def page() -> str:
        from phaedra_stack.evaluation.tokenizer_report import tokenizer_report

        origins = listing([short_name(one.description.origins[0]) for one in sources], 3)
        return tokenizer_report(results, f"Reconstructions of {origins}")

    records = {name: scores.to_json() for name, scores in results.items()}
    tables = [scores.to_xarray() for scores in results.values()]
    if len(results) == 1:
        return _Result(tables[0], records.popitem()[1], page)
    names = xr.DataArray(list(results), dims="model")
    return _Result(xr.concat(tables, names, "all", join="outer"), {"models": records}, page)


def _by_name(things: Sequence[Any], kind: str, taken: Collection[str] = ()) -> dict[str, Any]:
    return dict(zip(distinct_names(things, kind, taken), things, strict=True))


def _reconstruction(data: Data, source: Source, reading: Mapping[str, Any]) -> Source:
    """`decode` writes what the reading options chose, and another tool what the input held."""
    from phaedra_stack.evaluation.reconstructions import covers_same_frames

    if isinstance(data, Source):
        return data
    known = source.description
    grid = {"regrid": known} if known.regridding else {}
    with suppress(DataError):
        plain = opened(data, {"variables": known.channel_names, "rank": known.grid.rank} | grid)
        known.align(plain.description, "The reconstruction")
        if covers_same_frames(source, plain):
            return plain
    return source_of(data, {**reading, "mask": None, "parameters": (), **grid})
