"""Time of day and season, as fields that a model can be given."""

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.months import DAY
from phaedra_data.core.times import is_calendar

CLOCKS = ("time_of_day", "season")
_DAYS_A_YEAR = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}


def year_seconds(description: Description) -> float:
    coordinate = description.time_coordinate
    if coordinate is None or not is_calendar(coordinate.values):
        raise DataError(
            "Time of day and season need dates, and these times are plain numbers. Give the time "
            'axis units such as "hours since 2020-01-01".'
        )
    calendar = getattr(coordinate.values.flat[0], "calendar", "")
    return DAY * _DAYS_A_YEAR.get(calendar, 365.2425)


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
