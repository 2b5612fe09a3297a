"""A trained surrogate is applied to fields."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from phaedra_data import Source
from phaedra_stack import outputs
from phaedra_stack.api.inputs import Data, ModelLike, ensemble_seed, forecaster_of, input_of
from phaedra_stack.api.quiet import without_loading_bars
from phaedra_stack.errors import UsageError
from phaedra_stack.words import as_names

if TYPE_CHECKING:
    from phaedra_stack.forecasting.forecaster import Forecaster

MOST_EXPORTED_POINTS = 2**24


@without_loading_bars()
def forecast(
    data: Data,
    model: ModelLike,
    steps: int | None = None,
    out: str | Path | None = None,
    *,
    leads: Sequence[Any] | None = None,
    start: int | None = None,
    state: str | None = None,
    members: int | None = None,
    seed: int | None = None,
    temperature: float = 1.0,
    top_p: float = 1.0,
    overwrite: bool = False,
    **reading: Any,
) -> xr.Dataset | Path:
    """The frames that follow, on the input's axes. With `out`, streams them to that file.

    Args:
        leads: The times after the start to forecast for, in place of `steps`: numbers in the
            units of the time axis, timedeltas, or words such as "90min" and "6h".
        start: The last frame that the model sees: by default the first possible; -1 is the newest.
        state: What one step hands to the next, `fields` or `tokens`: by default the first.
        members: Sample an ensemble of this size, along a `member` axis.
        temperature, top_p: Shape the members of a model that reads ids, as in transformers.
    """
    options: dict[str, Any] = {"start": start, "state": state, "leads": lead_times(leads)}
    options |= {"temperature": temperature, "top_p": top_p}
    options |= {"members": members, "seed": ensemble_seed(members, seed)}
    forecaster, source = _model_and_input(model, data, reading, out, overwrite)
    if out is None:
        return forecaster.forecast(source, steps, **options)
    forecaster.forecast_to_file(source, steps, out, overwrite, **options)
    return Path(out)


@without_loading_bars()
def predict(
    data: Data,
    model: ModelLike,
    out: str | Path | None = None,
    *,
    members: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> xr.Dataset | Path:
    """Every frame as a map or a fill completes it. With `out`, streams them to that file.

    Args:
        members: Sample an ensemble of this size, along a `member` axis.
    """
    options: dict[str, Any] = {"members": members, "seed": ensemble_seed(members, seed)}
    forecaster, source = _model_and_input(model, data, reading, out, overwrite)
    if out is None:
        return forecaster.predict(source, **options)
    forecaster.predict_to_file(source, out, overwrite, **options)
    return Path(out)


@without_loading_bars()
def export(
    model: ModelLike,
    out: str | Path,
    *,
    grid: str | int | Sequence[int] | None = None,
    noise: bool = False,
    overwrite: bool = False,
) -> Path:
    """Writes one step of a surrogate, in physical units, as `.onnx` or as `.pt2` for torch.

    Args:
        grid: Another domain's points along each axis, such as "128x64". The spacing stays.
        noise: Add the input `noise`, which makes the step that of an ensemble's member.
    """
    if (suffix := Path(out).suffix.lower()) not in (".onnx", ".pt2"):
        raise UsageError("The name of $out must end in .onnx or .pt2.", out=...)
    with outputs.new_file(out, overwrite, [model]) as draft:
        from phaedra_stack.forecasting.exporting import export_step

        forecaster = forecaster_of(model)
        size = forecaster.description.grid.size
        export_step(
            forecaster, draft, suffix, size if grid is None else _size(grid, len(size)), noise
        )
    return Path(out)


def _size(grid: str | int | Sequence[int], rank: int) -> list[int]:
    words = re.findall(r"[^\sx,()\[\]]+", str(grid).lower())
    size = [int(word) if word.isdecimal() else 0 for word in words] * (
        rank if len(words) == 1 else 1
    )
    if len(size) != rank or not 0 < math.prod(size) <= MOST_EXPORTED_POINTS:
        raise UsageError(
            f"$grid does not fit. Give the points along each of the model's {rank} axes, such as "
            f"{'x'.join(['64'] * rank)}, and up to {MOST_EXPORTED_POINTS:,} in all.",
            grid=grid,
        )
    return size


def _model_and_input(
    model: ModelLike, data: Data, reading: dict[str, Any], out: str | Path | None, overwrite: bool
) -> tuple["Forecaster", Source]:
    if out is not None:
        outputs.check_file(out, overwrite, [data, model])
    forecaster = forecaster_of(model)
    return forecaster, input_of(forecaster, data, reading)


def lead_times(leads: Any) -> Any:
    """Reads words. Numbers and timedeltas stay as they are."""
    words = as_names(leads) if isinstance(leads, str) else leads
    if not (isinstance(words, list | tuple) and any(isinstance(word, str) for word in words)):
        return leads
    numbers = pd.to_numeric(words, errors="coerce")
    if not pd.isna(numbers).any():
        return numbers
    spans = pd.to_timedelta(words, errors="coerce")
    # pandas would take a bare number among spans for nanoseconds.
    if spans.hasnans or not pd.isna(numbers).all():
        raise UsageError(
            "$leads is unclear. Give plain numbers, or a unit with each, such as 90min,6h,2D.",
            leads=words,
        )
    return spans.to_numpy()
