"""Sorts files by the ensemble member and the forecast that they say they belong to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence

import xarray as xr

from phaedra_data.core import times
from phaedra_data.core.forecast_runs import continue_each_other
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.describe.timing import stated_time

# The CF standard name first, and then the usual names of the coordinate.
_MEMBER = ("realization", "number", "member", "member_id", "ensemble_member")
_START = ("forecast_reference_time", "reference_time", "reftime", "init_time")


def runs(parts: Sequence[Part], by_start: bool) -> list[list[Part]]:
    """Each member's files and, if `by_start`, each of its forecasts' apart."""
    members = _grouped(parts, _member)
    return [run for own in members for run in _forecasts(own)] if by_start else members


def _grouped(parts: Sequence[Part], key: Callable[[Part], Hashable]) -> list[list[Part]]:
    groups = defaultdict(list)
    for part in parts:
        groups[key(part)].append(part)
    return list(groups.values())


def _single(part: Part, names: Collection[str]) -> xr.Variable | None:
    """The coordinate with one value that has one of these names or standard names."""
    for name, array in part.description.coordinates.variables.items():
        if array.size == 1 and (name in names or array.attrs.get("standard_name") in names):
            return array
    return None


def _member(part: Part) -> Hashable:
    array = _single(part, _MEMBER)
    return None if array is None else array.values.item()


def _seconds(array: xr.Variable | None) -> float | None:
    if array is None or not times.is_calendar(array.values):
        return None
    return float(times.as_numbers(array.values.ravel()).item())


def _start(part: Part) -> float | None:
    return _seconds(_single(part, _START))


def _leads(part: Part, start: float) -> list[float]:
    """Empty for a file that has several dates, which orders itself."""
    own = part.description.time_coordinate
    if own is not None and own.dtype.kind == "m":
        return list(part.description.times(0))
    stated = stated_time(part.contents.dataset) if max(part.description.lengths) == 1 else None
    valid = stated and _seconds(stated[1])
    return [] if valid is None else [valid - start]


def _forecasts(parts: list[Part]) -> list[list[Part]]:
    frames = []
    for part in parts:
        if (start := _start(part)) is None or not (leads := _leads(part, start)):
            return [parts]
        frames += [(start, lead) for lead in leads]
    variables = parts[0].description.variables.values()
    states = all(variable.attrs.get("GRIB_stepType") == "instant" for variable in variables)
    # Analyses have lead time 0, each from a start of its own.
    series = not any(lead for _, lead in frames) or continue_each_other(frames, states)
    return [parts] if series else _grouped(parts, _start)
