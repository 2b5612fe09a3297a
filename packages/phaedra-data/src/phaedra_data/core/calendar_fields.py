"""Time of day and season, as fields that a model can be given."""

import numpy as np
import xarray as xr

from phaedra_data.core.axes import role_of
from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.months import DAY
from phaedra_data.core.times import as_numbers, in_seconds, is_calendar, shifted, unit_seconds

CLOCKS = ("time_of_day", "season")
REFERENCE_TIME, PERIOD = "forecast_reference_time", "forecast_period"
_STARTS = (REFERENCE_TIME, "time", "init_time", "reference_time", "reftime")
_DAYS_A_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}


def year_seconds(description: Description) -> float:
    calendar = getattr(_dates(description).values.flat[0], "calendar", "")
    return DAY * _DAYS_A_YEAR.get(calendar, 365.2425)


def valid_times(description: Description, trajectory: int) -> np.ndarray:
    """The moments that a trajectory's frames show, in seconds since 1970.

    In a set of forecasts, whose frames are counted by lead time, these are start plus lead.
    """
    if (dates := _dates(description)) is description.time_coordinate:
        return description.times(trajectory)
    index = np.unravel_index(trajectory, tuple(description.samples.values()) or (1,))
    start = dates.isel(dict(zip(description.samples, index, strict=False)), missing_dims="ignore")
    return as_numbers(start.values) + description.times(trajectory)


def start_dates(description: Description) -> xr.Variable | None:
    """The date that each trajectory's lead times count from. None but for a set of forecasts."""
    known, leads = description.coordinates.variables, description.time_coordinate
    if leads is None or is_calendar(leads.values):
        return None
    is_lead = role_of(description.coordinates, description.time_dim) == "lead"
    if leads.dtype.kind != "m" and not (is_lead and unit_seconds(leads.attrs.get("units")) > 1):
        return None
    named = (n for n, v in known.items() if v.attrs.get("standard_name") == REFERENCE_TIME)
    for name in (n for n in (*named, *description.samples, *_STARTS) if n in known):
        if set(known[name].dims) <= set(description.samples) and is_calendar(known[name].values):
            if name != REFERENCE_TIME or PERIOD not in known:
                return known[name].to_base_variable()
            # A surrogate's forecast has its own start, and counts on from its input's lead times.
            lag = in_seconds(known[PERIOD]) - in_seconds(leads)
            return shifted(known[name], lag.isel({description.time_dim: 0}))
    return None


def _dates(description: Description) -> xr.Variable:
    """Those of the frames, or else those that the lead times count from."""
    coordinate = description.time_coordinate
    if coordinate is not None and is_calendar(coordinate.values):
        return coordinate
    if (starts := start_dates(description)) is None:
        raise DataError(
            "Time of day and season need dates, and these times are plain numbers. Give the time "
            'axis units such as "hours since 2020-01-01".'
        )
    return starts


def clock_fields(
    description: Description, seconds: float, year: float
) -> dict[str, dict[str, np.ndarray]]:
    """Each clock's fields, which broadcast to a field, at `seconds` since 1970.

    On a latitude-longitude grid the time of day is local, and the season comes with the latitude.
    """
    latitude, longitude = (description.grid.angles(direction) for direction in "yx")
    uniform = np.zeros((1,) * description.grid.rank)
    day = 2 * np.pi * (seconds / DAY % 1) + (uniform if longitude is None else longitude)
    season = uniform + 2 * np.pi * (seconds / year % 1)
    north = uniform if latitude is None else np.sin(latitude)
    return {
        "time_of_day": {"sin": np.sin(day), "cos": np.cos(day)},
        "season": {"sin": np.sin(season), "cos": np.cos(season), "north": north},
    }
