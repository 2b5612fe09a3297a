"""Finds the axes of a GRIB file's members and times, which its messages need not fill."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from phaedra_data.core.forecast_runs import continue_each_other
from phaedra_data.ingest.formats.grib.messages import Header, Position
from phaedra_data.ingest.formats.grib.variables import Messages

OUTER = ("number", "time", "step")


class Placed(NamedTuple):
    """A variable, the values along each field of `Position`, and the axes `kept` at length 1."""

    variable: Messages
    axes: Mapping[str, set[Any]]
    kept: tuple[str, ...] = ()


def _frames(headers: Iterable[Header]) -> set[tuple[int, int]]:
    return {(header.position.time, header.position.step) for header in headers}


def _all_headers(variables: Iterable[Messages]) -> list[Header]:
    return [header for variable in variables for header in variable.headers]


def is_series(variables: Sequence[Messages]) -> bool:
    """Whether the valid times order the file, though some of its fields come from forecasts."""
    each = [_frames(variable.headers) for variable in variables]
    every = set[tuple[int, int]]().union(*each)
    valid = {start + lead for start, lead in every}
    repeats = any(len({start + lead for start, lead in own}) < len(own) for own in each)
    if repeats or not any(lead for _, lead in every) or _is_lagged(_all_headers(variables)):
        return False
    analyses = (own for own in each if not any(lead for _, lead in own))
    if any(len(own) > len(valid) / 2 for own in analyses):
        return True
    widest = max(each, key=len)
    return continue_each_other(widest, all(variable.instantaneous for variable in variables))


def _is_lagged(headers: Iterable[Header]) -> bool:
    """Whether several members have no start in common."""
    starts = defaultdict(set)
    for header in headers:
        if header.position.number is not None:
            starts[header.position.number].add(header.position.time)
    return len(starts) > 1 and not set.intersection(*starts.values())


def at_valid_times(variable: Messages) -> Messages:
    def moved(header: Header) -> Header:
        old = header.position
        return header._replace(position=old._replace(time=old.time + old.step, step=0))

    return variable._replace(headers=list(map(moved, variable.headers)))


def arranged(variables: Sequence[Messages]) -> list[list[Placed]]:
    """All the variables once or, if members differ in their starts or leads, once for each run."""
    widest = max(variables, key=_field_count)
    usual = _axes(widest.headers)
    if _field_count(widest) < math.prod(len(usual[axis]) for axis in OUTER):
        return _by_run(variables)
    axes = [_axes(variable.headers) for variable in variables]
    for axis in OUTER:
        sharing = [
            own
            for variable, own in zip(variables, axes, strict=True)
            if _shares(own[axis], usual[axis], variable.instantaneous)
        ]
        common = set().union(*(own[axis] for own in sharing))
        for own in sharing:
            own[axis] = common
    return [[Placed(*pair) for pair in zip(variables, axes, strict=True)]]


def _axes(headers: Iterable[Header]) -> dict[str, set[Any]]:
    columns = zip(*(header.position for header in headers), strict=True)
    return dict(zip(Position._fields, map(set, columns), strict=True))


def _field_count(variable: Messages) -> int:
    """Without regard to its levels."""
    return len({header.position[: len(OUTER)] for header in variable.headers})


def _shares(own: set[Any], usual: set[Any], instantaneous: bool) -> bool:
    """Whether a variable goes on the usual axis, with holes where it has no message.

    Rain has none at lead time 0. A state that comes only once, such as the terrain, is static.
    """
    slack, static = len(usual) // 10, instantaneous and len(own) == 1 < len(usual)
    close = len(usual - own) <= max(1, slack) and len(own - usual) <= slack
    return close and bool(own & usual) and not static


def _by_run(variables: Sequence[Messages]) -> list[list[Placed]]:
    whole = [_axes(variable.headers) for variable in variables]
    kept = ("step",) if any(len(axes["step"]) > 1 for axes in whole) else ()
    static = [
        _field_count(v) == 1 or (bool(kept) and v.instantaneous and len(axes["step"]) == 1)
        for v, axes in zip(variables, whole, strict=True)
    ]
    leads, members = defaultdict(set), defaultdict(list)
    for i, variable in enumerate(variables):
        for header in variable.headers:
            run = header.position.number, header.position.time
            members[i, run].append(header)
            if not static[i]:
                leads[run].add(header.position.step)

    def placed(i: int, run: tuple[Any, int]) -> Placed:
        headers = members[i, run] or (variables[i].headers if static[i] else [])
        steps = whole[i]["step"] if static[i] else leads[run]
        axes = whole[i] | {"number": {run[0]}, "time": {run[1]}, "step": steps}
        return Placed(variables[i]._replace(headers=headers), axes, () if static[i] else kept)

    runs = sorted(leads, key=lambda run: (run[0] or 0, run[1]))
    return [[placed(i, run) for i in range(len(variables))] for run in runs]
