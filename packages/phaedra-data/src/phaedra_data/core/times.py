"""Times as numbers, and where a series of them is broken."""

import warnings
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.months import DAY, following_months, months_in
from phaedra_data.core.units import unit_conversion

# An adaptive solver writes a frame at its first step past the time that was asked for.
JITTER = 0.1
# Two sources have one time step if theirs differ by no more than this share.
_SAME_STEP = 0.04
_UNIT_SECONDS = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "h": 3600.0, "day": DAY}
# Months and years have no one length, so times in them stay plain numbers.
_UNIT_SECONDS |= dict.fromkeys(("month", "year", "yr", "none", "1", ""), 1.0)
_ROUND_SECONDS = (DAY, 3600, 1800, 900, 600, 300, 60, 1)


def is_calendar(values: np.ndarray) -> bool:
    return values.dtype.kind == "M" or (values.size > 0 and hasattr(values.flat[0], "calendar"))


def unit_seconds(units: Any) -> float:
    """1 where the units are not a known span of time."""
    word = str(units).strip().split(" ")[0]
    if seconds := _UNIT_SECONDS.get(word.lower().removesuffix("s")):
        return seconds
    conversion = unit_conversion(word, "s")
    return conversion.scale if conversion else 1.0


def as_numbers(values: np.ndarray, units: Any = None) -> np.ndarray:
    """Seconds (since 1970, for dates) where the unit is known, and else the values themselves."""
    if values.dtype.kind in "Mm":
        spans = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
        return spans / np.timedelta64(1, "s")
    if is_calendar(values):
        epoch = values.flat[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0)
        return np.reshape([(date - epoch).total_seconds() for date in values.flat], values.shape)
    return values.astype(float) * unit_seconds(units)


def after(start: np.ndarray, units: Any, spans: np.ndarray) -> np.ndarray:
    """The times that lie `spans`, on the scale of `as_numbers`, after `start` [1]."""
    if start.dtype.kind in "Mm":
        return start + (spans * 1e6).round().astype("timedelta64[us]")
    if is_calendar(start):
        return start + np.array([timedelta(seconds=span) for span in spans.tolist()])
    return start + spans / unit_seconds(units)


def in_seconds(spans: xr.Variable) -> xr.Variable:
    return xr.Variable(spans.dims, as_numbers(spans.values, spans.attrs.get("units")))


def shifted(dates: xr.Variable, seconds: xr.Variable) -> xr.Variable:
    """Dates of any calendar, later by `seconds`, on the axes of both."""
    sizes = {**dates.sizes, **seconds.sizes}
    starts, spans = (array.set_dims(sizes).values for array in (dates, seconds))
    return xr.Variable(list(sizes), after(starts.ravel(), None, spans.ravel()).reshape(spans.shape))


def later(history: np.ndarray, units: Any, step: float, count: int) -> np.ndarray:
    """The `count` times that follow the last of `history`, in its own type."""
    months = months_in(step) if is_calendar(history) else 0
    if months and (dates := following_months(history, months, count)) is not None:
        return dates
    return after(history[-1:], units, step * np.arange(1, count + 1))


def same_step(steps: Any, step: float) -> Any:
    """Within 4%, or both a calendar month."""
    return abs(steps - step) <= max(_SAME_STEP * abs(step), 3 * DAY * (months_in(step) == 1))


def is_even(steps: np.ndarray, step: float, rounding: float = 0.0) -> np.ndarray:
    """Which of a series' steps are `step`, but for jitter, rounding and the lengths of months."""
    slack = max(JITTER * abs(step), 1.001 * rounding, 3 * DAY * (months_in(step) == 1))
    return (abs(steps - step) <= slack) & (steps > 0)


def usual_step(steps: np.ndarray, rounding: float = 0.0) -> float | None:
    """The mean of the steps near the lower median: gaps and repeats do not move it."""
    forward = np.sort(steps[steps > 0])
    if not len(forward):
        return None
    return float(forward[is_even(forward, forward[(len(forward) - 1) // 2], rounding)].mean())


def float32_rounding(values: np.ndarray) -> float:
    """The spacing of float32 at these times, if they have passed through that type; else 0."""
    if values.dtype.kind != "f" or not values.size or not np.isfinite(values).all():
        return 0.0
    exact = (values.astype(np.float32) != values).any() or (
        values.dtype.itemsize > 4 and not (values % 1).any()
    )
    return 0.0 if exact else float(np.spacing(np.float32(abs(values).max())))


def _unrounded(counts: xr.Variable) -> xr.Variable:
    """Hours kept as float32 days since 1850 are minutes off. This finds the round times again."""
    if counts.dtype != np.float32 or not (rounding := float32_rounding(counts.values)):
        return counts
    unit, values = unit_seconds(counts.attrs.get("units")), counts.values.astype(float)
    for seconds in (seconds for seconds in _ROUND_SECONDS if seconds > rounding * unit):
        snapped = np.round(values * unit / seconds) * seconds
        if abs(snapped / unit - values).max() <= rounding / 2:
            if (snapped / unit == values).all():
                break
            epoch = str(counts.attrs.get("units")).partition(" since ")[2]
            attrs = counts.attrs | {"units": f"seconds since {epoch}"}
            return xr.Variable(counts.dims, snapped, attrs)
    return counts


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
            decoded = xr.decode_cf(xr.Dataset({"values": _unrounded(variable.to_base_variable())}))
            dataset[name] = decoded["values"].variable.load()
    return dataset
