"""From what a caller passes to the sources, stores and models that the stack works on."""

import difflib
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import xarray as xr

import phaedra_data
from phaedra_data import DataError, DataWarning, ReadOptions, Source
from phaedra_data.core.errors import Remark
from phaedra_data.core.grid import RANKS
from phaedra_data.core.names import listing
from phaedra_data.ingest.describe.boundaries import boundary_remarks
from phaedra_data.ingest.describe.directions import direction_remarks
from phaedra_stack.errors import UsageError
from phaedra_stack.words import as_names

if TYPE_CHECKING:
    from phaedra_data import TokenStore
    from phaedra_stack.forecasting.forecaster import Forecaster
    from phaedra_tokenizer import PhaedraTokenizer

Data: TypeAlias = str | Path | Sequence[str | Path] | xr.Dataset | xr.DataArray | Source
StoreLike: TypeAlias = "str | Path | TokenStore"
ModelLike: TypeAlias = "str | Path | Forecaster"
TokenizerLike: TypeAlias = "str | Path | PhaedraTokenizer"
Names: TypeAlias = str | Sequence[str]
READING = tuple(option.name for option in fields(ReadOptions))
_NAMED_SKIPS = 20


def as_list(value: Any) -> list[Any]:
    """One thing, several, or None."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def check_keywords(given: Iterable[str], known: Collection[str] = READING) -> None:
    for name in (name for name in given if name not in known):
        close = difflib.get_close_matches(name, known, 1)
        remedy = f"Did you mean {close[0]}?" if close else "help() lists the function's keywords."
        raise TypeError(f"There is no keyword {name!r}. {remedy}")


def opened(data: Data, reading: Mapping[str, Any], **defaults: Any) -> Source:
    """The `defaults` are reading options for data that is not a `Source` yet."""
    check_keywords(reading)
    if not isinstance(data, Source):
        return phaedra_data.open_source(data, **{**defaults, **reading})
    if name := next(iter(reading), None):
        raise UsageError(
            f"A Source is read already, so ${name} cannot change it. Pass that to open_source.",
            **{name: ...},
        )
    return data


def source_of(data: Data, reading: Mapping[str, Any], **defaults: Any) -> Source:
    source = opened(data, reading, **defaults)
    if source is not data:
        _warn_of_skipped([source])
        _warn_of(boundary_remarks(source.description) + direction_remarks(source.description))
    return source


def sources_of(data: Data | Sequence[Data], reading: Mapping[str, Any]) -> list[Source]:
    """Unrelated files come back apart, and so does each dataset in memory."""
    check_keywords(reading)
    if not all(isinstance(one, str | Path) for one in as_list(data)):
        return [source_of(one, reading) for one in as_list(data)]
    sources = phaedra_data.open_sources(as_list(data), **reading)
    _warn_of_skipped(sources)
    for description in (source.description for source in sources):
        _warn_of(boundary_remarks(description) + direction_remarks(description))
    return sources


def input_of(forecaster: "Forecaster", data: Data, reading: Mapping[str, Any]) -> Source:
    """Reads the model's parameters too, and at the model's rank unless another is asked for."""
    if isinstance(data, Source):
        return source_of(data, reading)
    parameters = dict.fromkeys([*as_names(reading.get("parameters", ())), *forecaster.parameters])
    options = {**reading, "parameters": list(parameters)}
    from phaedra_stack.forecasting.regridded import reading_defaults

    rank = forecaster.description.grid.rank
    try:
        source = opened(data, options, **reading_defaults(forecaster))
    except DataError as error:
        if error.options.get("rank", rank) in (rank, ...):
            raise
        # Reading at that rank would only bring another refusal.
        raise UsageError(
            f"The model is for a {RANKS[rank]}, and the input is none. Give it such data, or make "
            "a model for this with encode $rank and train-ar.",
            rank=error.options["rank"],
        ) from error
    _warn_of_skipped([source])
    if any(variable.angle for variable in forecaster.description.variables.values()):
        _warn_of(direction_remarks(source.description))
    return source


def _warn_of(remarks: Iterable[Remark]) -> None:
    for remark in remarks:
        warnings.warn(DataWarning(remark.message, **remark.options), stacklevel=4)


def _warn_of_skipped(sources: Sequence[Source]) -> None:
    if names := dict.fromkeys(name for source in sources for name in source.left_out):
        total = f" ({len(names):,} in all)" if len(names) > _NAMED_SKIPS else ""
        message = f"Skipped {listing(names, _NAMED_SKIPS)}{total}. To see why, run inspect."
        warnings.warn(DataWarning(message), stacklevel=4)


def store_of(store: StoreLike) -> "TokenStore":
    if isinstance(store, phaedra_data.TokenStore):
        return store
    if not isinstance(store, str | Path):
        raise UsageError(
            f"A token store is needed, and this is a {type(store).__name__}. Make one with encode."
        )
    return phaedra_data.TokenStore(store)


def forecaster_of(model: ModelLike) -> "Forecaster":
    from phaedra_stack.forecasting.forecaster import Forecaster

    if isinstance(model, Forecaster):
        return model
    if not isinstance(model, str | Path):
        raise UsageError(
            f"$model is a {type(model).__name__}. Give a Forecaster, or its name or folder.",
            model=...,
        )
    return Forecaster.from_pretrained(model)


def ensemble_seed(members: int | None, seed: int | None) -> int:
    if seed is not None and members is None:
        raise UsageError(
            "The default forecast is deterministic. Pass $members with $seed.",
            members=...,
            seed=...,
        )
    return seed or 0
