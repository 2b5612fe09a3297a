"""Times as numbers, and where a series of them is broken."""

import warnings
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import xarray as xr

_DAY = 86_400.0
_UNIT_SECONDS = {"second": 1.0, "s": 1.0, "minute": 60.0, "hour": 3600.0, "h": 3600.0, "day": _DAY}


def is_calendar(values: np.ndarray) -> bool:
    return values.dtype.kind == "M" or (values.size > 0 and hasattr(values.flat[0], "calendar"))


def unit_seconds(units: Any) -> float:
    """1 where the units are not a known span of time."""
    word = str(units).strip().lower().split(" ")[0]
    return _UNIT_SECONDS.get(word, _UNIT_SECONDS.get(word.removesuffix("s"), 1.0))


def as_numbers(values: np.ndarray, units: Any = None) -> np.ndarray:
    """Seconds (since 1970, for dates) where the unit is known, and else the values themselves."""
    if values.dtype.kind in "Mm":
        spans = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
        return spans / np.timedelta64(1, "s")
    if is_calendar(values):
        epoch = values.flat[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0)
        return np.reshape([(date - epoch).total_seconds() for date in values.flat], values.shape)
    return values.astype(float) * unit_seconds(units)


def later(start: np.ndarray, units: Any, step: float, count: int) -> np.ndarray:
    """The `count` times [..., count] that follow `start`, in its own type."""
    start, ahead = start[..., None], np.arange(1, count + 1)
    if start.dtype.kind == "M" and _is_month(step):
        month = start.astype("datetime64[M]")
        return (month + ahead).astype(start.dtype) + (start - month)
    if start.dtype.kind in "Mm":
        return start + (ahead * step * 1e6).round().astype("timedelta64[us]")
    if is_calendar(start):
        return start + np.array([timedelta(seconds=step * i) for i in ahead])
    return start + ahead * step / unit_seconds(units)


def _is_month(step: float) -> bool:
    return 28 * _DAY <= step <= 31 * _DAY


def same_step(steps: Any, step: float) -> Any:
    """Within 1%, or both a calendar month."""
    return abs(steps - step) <= (3 * _DAY if _is_month(step) else 0.01 * abs(step))


def usual_step(steps: np.ndarray) -> float | None:
    """The mean of the steps near the lower median: gaps and repeats do not move it."""
    forward = np.sort(steps[steps > 0])
    if not len(forward):
        return None
    return float(forward[same_step(forward, forward[(len(forward) - 1) // 2])].mean())


def with_dates(dataset: xr.Dataset) -> xr.Dataset:
    """Decodes CF dates one variable at a time, so that units like "months since" stay numbers."""
    dataset = dataset.copy()
    for axis in list(dataset.variables.values()):
        if (bounds := str(axis.attrs.get("bounds"))) in dataset.variables:
            inherited = {key: axis.attrs[key] for key in ("units", "calendar") if key in axis.attrs}
            dataset.variables[bounds].attrs |= inherited if " since " in str(inherited) else {}
    for name, variable in list(dataset.variables.items()):
        units = str(variable.attrs.get("units", ""))
        if variable.ndim > 2 or not (" since " in units or "dtype" in variable.attrs):
            continue
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            decoded = xr.decode_cf(xr.Dataset({"values": variable.to_base_variable()}))
            dataset[name] = decoded["values"].variable.load()
    return dataset
