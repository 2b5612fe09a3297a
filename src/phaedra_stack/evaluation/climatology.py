"""The baselines that know no weather: each point's mean, and its mean by season and hour."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np

from phaedra_data import Description, Source
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.core.times import is_calendar

_HOUR, _DAY = 3600, 86_400
# The year is cut into half months, and a date draws on those within a month of it.
SEASONS, REACH = 24, 2
_CACHE_BYTES = 2**30
Place = tuple[int, int]


def is_dated(description: Description) -> bool:
    coordinate = description.time_coordinate
    return coordinate is not None and is_calendar(coordinate.values)


class Climatology:
    """Means over the frames of `source`, under the names and on the grid of `wanted`."""

    def __init__(self, source: Source, wanted: Description) -> None:
        source = source.in_units_of(wanted)
        known = source.description
        names, self._orientation = wanted.align(known, "The climatology")
        self._source, self._names = source, dict(zip(wanted.channel_names, names, strict=True))
        self._means: dict[str, np.ndarray] = {}
        self._groups: dict[tuple[int, int], list[Place]] = defaultdict(list)
        self._hourly = (known.time_step or 0) < 0.99 * _DAY

        for trajectory in range(len(known.lengths)) if is_dated(known) else ():
            for frame, seconds in enumerate(known.times(trajectory)):
                group = int(_season(seconds, known)), self._hour(seconds)
                self._groups[group].append((trajectory, frame))
        kept = max(1, _CACHE_BYTES // (16 * prod(known.grid.size)))
        self._group_sums = lru_cache(kept)(
            lambda group, name: self._sums(self._groups[group], name)
        )

    def mean(self, name: str) -> np.ndarray:
        if name not in self._means:
            self._means[name] = _ratio(self._sums(list(self._source.frames()), name))
        return self._means[name]

    def seasonal(
        self, name: str, scored: Description, place: Place, left_out: np.ndarray | None = None
    ) -> np.ndarray:
        """The mean at the hour and season of a frame of `scored`. NaN where there are no such data.

        Args:
            left_out: That frame's field, if it is among the climatology's own. With it in the
                mean, a short series would be its own perfect forecast.
        """
        seconds = scored.times(place[0])[place[1]]
        season, hour = _season(seconds, scored), self._hour(seconds)
        total = self._sums([], name)
        for other in range(int(season) - REACH, int(season) + REACH + 1):
            weight, group = REACH - abs(other + 0.5 - season), (other % SEASONS, hour)
            if weight > 0 and group in self._groups:
                sums = self._group_sums(group, name)
                if left_out is not None and other == int(season):
                    sums = sums - _sums_of(left_out)
                total += weight * sums
        return _ratio(total)

    def _hour(self, seconds: float) -> int:
        return int(round(seconds) % _DAY // _HOUR) if self._hourly else 0

    def _sums(self, places: Sequence[Place], name: str) -> np.ndarray:
        total = np.zeros((2, *self._source.description.grid.size))
        for place in places:
            total += _sums_of(self._source.field(*place, self._names[name]))
        return self._orientation.apply(total)


def _season(seconds: float, description: Description) -> float:
    return seconds / year_seconds(description) % 1 * SEASONS


def _sums_of(field: np.ndarray) -> np.ndarray:
    """The values and their count, [2, *grid]."""
    return np.stack([np.nan_to_num(field), ~np.isnan(field)])


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[0] / np.where(sums[1], sums[1], np.nan)
