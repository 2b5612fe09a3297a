"""The baselines that need no model: each point's mean, its mean by season and hour, and how fast
departures from those fade.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
from scipy.stats import circmean

from phaedra_data import Description
from phaedra_data.core.calendar_fields import start_dates, valid_times, year_seconds
from phaedra_data.core.months import DAY
from phaedra_data.core.times import is_calendar

# A date draws on those nearer than the shortest month, so monthly data get their monthly means.
_REACH_YEARS = 28 / 365.25
# The parts of a year, and the hours in a part of a day. The finest that the data fill is taken.
_DIVISIONS = ((24, 1), (12, 1), (12, 3), (12, 6))
# The values that are kept to measure the autocorrelation.
_PROBED_VALUES = 2**22


def is_dated(description: Description) -> bool:
    """Whether the frames have dates, of their own or as a set of forecasts' start and lead."""
    coordinate = description.time_coordinate
    has_dates = coordinate is not None and is_calendar(coordinate.values)
    return has_dates or start_dates(description) is not None


def frame_times(description: Description, trajectory: int) -> np.ndarray:
    """In seconds since 1970 if the data are dated."""
    dated = is_dated(description)
    return valid_times(description, trajectory) if dated else description.times(trajectory)


@dataclass(frozen=True)
class Frames:
    """The frames that a climatology is made of.

    Attributes:
        read: Gives the frames of some numbers in that order, each as [C, *grid].
        times: Each frame's time, in seconds since 1970 if the data are dated.
        runs: The number of each frame's trajectory.
        follows: True for a frame that lies one time step after the frame numbered before it.
    """

    description: Description
    names: Sequence[str]
    grid_size: tuple[int, ...]
    read: Callable[[Sequence[int]], Iterable[np.ndarray]]
    times: np.ndarray
    runs: np.ndarray
    follows: np.ndarray


@dataclass(frozen=True, eq=False)
class Climatology:
    """Means of `frame_count` frames. A group holds the frames of one season and time of day.

    Attributes:
        means: Of each of the channels `names`, [C, *grid].
        departures: Each group's mean less `means`, over the channel's `scales`: [G, C, *grid].
        phases, hours, sizes: Each group's mean place in the year from 0 to 1, its part of the day,
            and its number of frames. A part of the day lasts `hours_a_part`.
        autocorrelations: Of each channel's anomalies after one `time_step`. NaN if unknown.
    """

    names: Sequence[str]
    frame_count: int
    time_step: float
    hours_a_part: int
    means: np.ndarray
    scales: np.ndarray
    departures: np.ndarray
    phases: np.ndarray
    hours: np.ndarray
    sizes: np.ndarray
    autocorrelations: np.ndarray

    @classmethod
    def of(cls, frames: Frames, most_values: int, fewest_a_group: int = 1) -> Self:
        """Reads each frame once. There are no seasonal means if they would exceed `most_values`.

        A group from one day of one run is left out: its mean would be that day's weather.
        """
        shape, count = (len(frames.names), *frames.grid_size), len(frames.times)
        groups, hours_a_part = _groups(frames, most_values // math.prod(shape), fewest_a_group)
        points = math.prod(shape[1:])
        probed = np.random.default_rng(0).permutation(points)
        probed = np.sort(probed[: max(16, _PROBED_VALUES // (count * shape[0]))])
        probes = np.empty((count, shape[0], len(probed)))
        members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
        means = _GroupMeans(len(members), shape)
        order = np.argsort(groups, kind="stable").tolist()
        numbered = zip(order, frames.read(order), strict=True)
        for group, alike in groupby(numbered, lambda pair: int(groups[pair[0]])):
            sums = np.zeros((2, *shape))
            for number, fields in alike:
                sums[0] += np.nan_to_num(fields)
                sums[1] += ~np.isnan(fields)
                probes[number] = fields.reshape(shape[0], -1)[:, probed]
            means.add(group, sums)
        phases = _phases(frames) if members else np.zeros(0)
        found = cls(
            list(frames.names),
            count,
            frames.description.time_step or 1.0,
            hours_a_part,
            *means.finished(),
            phases=np.array([circmean(phases[each], 1) for each in members]),
            hours=np.array([_part(frames.times[each[0]], hours_a_part) for each in members]),
            sizes=np.array([len(each) for each in members]),
            autocorrelations=np.full(shape[0], np.nan),
        )
        return replace(found, autocorrelations=found._autocorrelations(frames, probes, probed))

    def mean(self, name: str) -> np.ndarray:
        return self.means[self.names.index(name)]

    def seasonal(self, name: str, seconds: float, year: float) -> np.ndarray:
        """The mean at the hour and season of a date. It is NaN where there were no such data."""
        return self._seasonal(self.names.index(name), seconds, year)

    def expected(self, name: str, seconds: float, year: float | None) -> np.ndarray:
        """The seasonal mean where there is one, and elsewhere the plain one."""
        return self._expected(self.names.index(name), seconds, year)

    def damping(self, name: str, lead: float) -> float:
        """The share of an anomaly that an AR(1) process keeps after the time `lead`."""
        return float(self.autocorrelations[self.names.index(name)] ** (lead / self.time_step))

    def _seasonal(self, channel: int, seconds: float, year: float) -> np.ndarray:
        distances = abs((self.phases - seconds / year + 0.5) % 1 - 0.5)
        weights = self.sizes * (1 - distances / _REACH_YEARS)
        near = (weights > 0) & (self.hours == _part(seconds, self.hours_a_part))
        departures = self.departures[near, channel].astype(float)
        parts = (np.nan_to_num(departures), ~np.isnan(departures))
        departure = _ratio(np.array([np.tensordot(weights[near], part, 1) for part in parts]))
        return self.means[channel] + self.scales[channel] * departure

    def _expected(self, channel: int, seconds: float, year: float | None) -> np.ndarray:
        if year is None or not len(self.sizes):
            return self.means[channel]
        seasonal = self._seasonal(channel, seconds, year)
        return np.where(np.isnan(seasonal), self.means[channel], seasonal)

    def _autocorrelations(
        self, frames: Frames, probes: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        """Regresses each anomaly on the one before it, at the probed points of all frames."""
        channels, size = len(self.names), self.means[0].size
        probed = replace(
            self,
            means=self.means.reshape(channels, size)[:, points],
            departures=self.departures.reshape(-1, channels, size)[..., points],
        )
        year = year_seconds(frames.description) if len(self.sizes) else None
        for fields, seconds in zip(probes, frames.times, strict=True):
            fields -= [probed._expected(c, seconds, year) for c in range(channels)]
        later = np.flatnonzero(frames.follows)
        before, after = probes[later - 1], probes[later]
        before[np.isnan(after)] = np.nan
        products = np.nansum(before * after, (0, 2)), np.nansum(before**2, (0, 2))
        slopes = np.nan_to_num(_ratio(np.array(products))).clip(0, 1)
        return slopes if len(later) else self.autocorrelations


class _GroupMeans:
    """Gathers each group's mean, and the mean of all frames, from sums [2, C, *grid]."""

    def __init__(self, groups: int, shape: tuple[int, ...]) -> None:
        self.total, self.groups = np.zeros((2, *shape)), np.empty((groups, *shape), np.float32)

    def add(self, group: int, sums: np.ndarray) -> None:
        self.total += sums
        if group >= 0:
            self.groups[group] = _ratio(sums)

    def finished(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, and the groups' departures from them as scales and float16 numbers."""
        means = _ratio(self.total)
        self.groups -= means
        each = np.moveaxis(self.groups, 1, 0)
        scales = np.array([np.fmax.reduce(abs(one), None, initial=0) or 1.0 for one in each], float)
        self.groups /= scales.reshape(-1, *[1] * (means.ndim - 1))
        return means, scales, self.groups.astype(np.float16)


def _groups(frames: Frames, most: int, fewest_a_group: int) -> tuple[np.ndarray, int]:
    """Each frame's group or else -1, and the hours in a part of the day."""
    daily = (frames.description.time_step or 0) >= 0.99 * DAY
    for seasons, hours in _DIVISIONS if is_dated(frames.description) else ():
        hours = 24 if daily else hours
        parts = [_part(seconds, hours) for seconds in frames.times]
        # Rounding keeps the first days of months, and the middle ones, off the groups' edges.
        keys = np.rint(_phases(frames) * seasons).astype(int) % seasons * 24 + parts
        days = np.unique([keys, frames.runs, frames.times // DAY], axis=1)
        kinds, counts = np.unique(days[0], return_counts=True)
        kept = kinds[counts > 1]
        if 0 < len(kept) <= most and len(keys) >= fewest_a_group * len(kinds):
            return np.where(np.isin(keys, kept), np.searchsorted(kept, keys), -1), hours
    return np.full(len(frames.times), -1), 24


def _phases(frames: Frames) -> np.ndarray:
    """Each frame's place in the year, from 0 to 1."""
    return frames.times / year_seconds(frames.description) % 1


def _part(seconds: float, hours: int) -> int:
    return int(round(seconds) % DAY // (3600 * hours))


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[0] / np.where(sums[1], sums[1], np.nan)
