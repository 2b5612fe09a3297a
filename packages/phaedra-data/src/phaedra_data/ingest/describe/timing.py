"""Finds a file's times where they are not its time axis's coordinate: beside it, or in a name."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.axes import Roles, spatial_dims
from phaedra_data.core.times import as_numbers, is_calendar
from phaedra_data.ingest.contents import scalar

# In the order of preference. WRF writes Times and XTIME, and NEMO time_centered.
_NAMES = (
    *("time_centered", "time_instant", "valid_time", "time", "times", "t", "sim_time", "simtime"),
    *("simulation_time", "current_time", "physical_time", "xtime"),
)
# Other attributes that hold a date may say when the file was made.
_DATE_ATTRIBUTES = ("valid_time", "time_coverage_start")
_YEAR = r"(?<!\d)(1[89]\d\d|2[01]\d\d)"
_DAY_AND_CLOCK = (
    r"[-_./]?(\d\d)[-_./]?(\d\d)(?:[-_.T /]{0,2}(\d\d)(?:[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d))?)?)?"
)


def _by_day_of_year(year: int, day: int, *clock: Any) -> datetime:
    if not 1 <= day <= 366:
        raise ValueError(f"There is no day {day}.")
    return datetime(year, 1, 1, *clock) + timedelta(days=day - 1)


_DATES: list[tuple[re.Pattern[str], Callable[..., datetime]]] = [
    (re.compile(rf"{_YEAR}{_DAY_AND_CLOCK}(?!\d)"), datetime),
    (re.compile(rf"{_YEAR}(\d{{3}})(?:[._T]?(\d\d)(\d\d)(?:(\d\d)\d?)?)?(?!\d)"), _by_day_of_year),
    (re.compile(rf"{_YEAR}[-_./]?(\d\d)(?!\d)"), partial(datetime, day=1)),
]


def with_time_coordinates(dataset: xr.Dataset, roles: Roles, rank: int) -> xr.Dataset:
    """An axis that only counts frames takes the times of an array that runs along it."""
    shapes = {tuple(map(str, array.dims)) for array in dataset.values()}
    for dim in (dim for dim, role in roles.items() if role in ("time", "lead", None)):
        others = [tuple(d for d in dims if d != dim) for dims in shapes if dim in dims]
        leads_fields = any(spatial_dims(dims, roles, rank) for dims in others)
        if not leads_fields or (found := _best_times(dataset, dim)) is None:
            continue
        if roles[dim] == "time":
            dataset = dataset.assign_coords({dim: found})
        elif "time" not in roles.values() and _rises(found):
            found.attrs = found.attrs | {"axis": "T"}
            dataset = dataset.assign_coords({dim: found})
    return dataset


def _rises(times: xr.Variable) -> bool:
    return bool((np.diff(as_numbers(times.values)) >= 0).all())


def _best_times(dataset: xr.Dataset, dim: str) -> xr.Variable | None:
    """None where the axis's own coordinate is as good as any."""
    along = {
        str(name).rpartition("/")[2].lower(): array
        for name, array in dataset.variables.items()
        if array.dims == (dim,) and name not in (dim, "T")  # T is a temperature.
    }
    named = [along[name] for name in (*_NAMES, "datetime", "timestamp") if name in along]
    named += [array for array in along.values() if array.attrs.get("standard_name") == "time"]
    usable = [times for array in named if (times := _as_times(array)) is not None]
    dated = [times for times in usable if is_calendar(times.values)]
    best = next(iter(dated or filter(_rises, usable)), None)
    if (coordinate := dataset.variables.get(dim)) is None:
        return best
    values = coordinate.values
    if values.dtype.kind in "OSU" and not is_calendar(values):
        written = _as_times(coordinate)
        return best if written is None else written
    if "%Y%m%d" in str(coordinate.attrs.get("units")):
        return _as_times(coordinate)
    constant = len(values) > 1 and (values == values[0]).all()
    counts = (
        values.dtype.kind in "iuf" and "units" not in coordinate.attrs and not (values % 1).any()
    )
    return best if constant or counts or "time_centered" in along else None


def _as_times(array: xr.Variable) -> xr.Variable | None:
    values = array.values
    if "%Y%m%d" in str(array.attrs.get("units")):
        # CDO's absolute time: 20200131.5 is noon.
        days = np.array([date_in(f"{value:.0f}") for value in np.floor(values).flat], "M8[s]")
        dates = days + (values.ravel() % 1 * 86_400).round().astype("m8[s]")
    elif values.dtype.kind in "iufMm" or is_calendar(values):
        known = values.dtype.kind != "f" or np.isfinite(values).all()
        return array.to_base_variable().copy() if known else None
    else:
        texts = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in values.flat)
        dates = np.array([_written_date(str(text)) for text in texts], "M8[s]")
    return None if np.isnat(dates).any() else xr.Variable(array.dims, dates.reshape(array.shape))


def _written_date(text: str) -> np.datetime64 | None:
    """An idealised run may start in the year 1."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        return date_in(text)
    return np.datetime64(moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta()), "s")


def date_in(text: str, at_the_end: bool = False) -> np.datetime64 | None:
    """The first date in a name: 20240601T1250, 2024-06-01_12:50:00, A2024153 or 2024-06."""
    for pattern, parse in _DATES:
        # From every year, since a false start may run into the true date.
        for match in filter(
            None, (pattern.match(text, y.start()) for y in re.finditer(_YEAR, text))
        ):
            if not at_the_end or match.end() == len(text):
                with suppress(ValueError):
                    return np.datetime64(parse(*(int(n) for n in match.groups() if n)), "s")
    return None


def date_in_path(origin: str) -> np.datetime64 | None:
    """In the file's name or, as in 2024/06/01/1250.h5, running through its folders."""
    path = Path(origin)
    through = "/".join([*path.parent.parts[-3:], path.stem])
    found = date_in(through, at_the_end=True) if path.stem.isdigit() else None
    return date_in(path.name) if found is None else found


def stated_time(dataset: xr.Dataset) -> tuple[str, xr.Variable] | None:
    """The one time of a file without a time axis, from a scalar or an attribute, and its name."""
    keys = sorted(map(str, (*dataset.attrs, *dataset.variables)), key=lambda key: -key.count("/"))
    # In a group of settings, T is a temperature or the length of the run.
    by_leaf = {k.rpartition("/")[2].lower(): k for k in keys if not k.lower().endswith("/t")}
    for key in (by_leaf[name] for name in _NAMES if name in by_leaf):
        if (array := dataset.variables.get(key)) is not None and array.size == 1:
            single = array.to_base_variable()[(0,) * array.ndim]
            if (moment := _as_times(single)) is not None:
                return ("time" if "/" in key or array.ndim else key), moment
        if (number := scalar(dataset, key)) is not None:
            return "time", xr.Variable((), number)
    dates = (_written_date(str(dataset.attrs.get(name))) for name in _DATE_ATTRIBUTES)
    return next((("time", xr.Variable((), date)) for date in dates if date is not None), None)
