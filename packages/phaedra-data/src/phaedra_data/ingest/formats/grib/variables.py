"""Sorts messages into variables, so that no two different fields take the same position in one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phaedra_data.ingest.formats.grib.messages import (
    Header,
    Position,
    Quantity,
    message_at,
    values_at,
)

# Keys that tell apart the fields of one parameter, level and time.
_DISTINGUISHING = (
    *("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter", "dataType"),
    *("bottomLevel", "percentileValue", "probabilityType", "lowerLimit", "upperLimit"),
    *("derivedForecast", "constituentType", "aerosolType", "centre"),
)


class Messages(NamedTuple):
    """Those of one variable. `suffix` sets its name apart from others of its parameter."""

    suffix: str
    headers: list[Header]

    @property
    def quantity(self) -> Quantity:
        return self.headers[0].quantity

    @property
    def instantaneous(self) -> bool:
        return self.quantity.step_type == "instant"


def variables_of(path: Path, headers: Iterable[Header]) -> list[Messages]:
    groups = defaultdict(list)
    for header in headers:
        groups[header.quantity].append(header)
    ordered = sorted(groups, key=lambda quantity: (quantity.level_type, quantity.parameter))
    return [one for q in ordered for one in _separated(path, Messages("", groups[q]))]


def _separated(path: Path, messages: Messages) -> Iterator[Messages]:
    suffix, headers = messages
    rivals = _rivals(headers)
    if not rivals:
        yield messages
        return
    parts = _by_period(headers) if _periods_differ(rivals) else _by_key(path, headers, rivals[0])
    for label, part in (parts or _by_order(path, headers)).items():
        yield from _separated(path, Messages(suffix + label, part))


def _by_position(headers: Iterable[Header]) -> list[list[Header]]:
    found: dict[Position, list[Header]] = defaultdict(list)
    for header in headers:
        found[header.position].append(header)
    return list(found.values())


def _rivals(headers: Iterable[Header]) -> list[list[Header]]:
    return [group for group in _by_position(headers) if len(group) > 1]


def _periods_differ(rivals: list[list[Header]]) -> bool:
    return any(len({header.period for header in group}) > 1 for group in rivals)


def _by_period(headers: list[Header]) -> dict[str, list[Header]]:
    """Sums over the last hours, by their length if there are several, and those since the start.

    Early in a forecast a sum is both, and goes into both variables. GFS writes it twice there.
    """
    totals = [header for header in headers if header.period == header.position.step]
    recent = [header for header in headers if header.period != header.position.step]
    lengths = sorted({header.period for header in recent})
    if _periods_differ(_rivals(recent)):
        parts = {f"_{n / 3600:g}h": [h for h in headers if h.period == n] for n in lengths}
        others = [header for header in totals if header.period not in lengths]
    else:
        taken = {header.position for header in recent}
        twice = {group[0].position for group in _rivals(totals)}
        short = {h for h in totals if h.period <= lengths[-1] or h.position in twice}
        early = {header for header in short if header.position not in taken}
        parts, others = {"": [*recent, *(h for h in totals if h in early)]}, [*{*totals} - early]
    return parts | ({"_since_start": totals} if others else {})


def _by_key(path: Path, headers: list[Header], rivals: list[Header]) -> dict[str, list[Header]]:
    """By the first key in which the `rivals` differ. Empty if there is none."""
    compared = [message_at(path, header.offset) for header in rivals]
    key = next((k for k in _DISTINGUISHING if len({str(m.get(k)) for m in compared}) > 1), None)
    parts = defaultdict(list)
    for header in headers if key else ():
        parts[f"_{key}_{message_at(path, header.offset).get(key)}"].append(header)
    return parts


def _by_order(path: Path, headers: list[Header]) -> dict[str, list[Header]]:
    """A repeat of a message is dropped. Another field at its position starts a further variable."""
    parts = defaultdict(list)
    for group in _by_position(headers):
        seen: list[np.ndarray] = []
        for header in group:
            values = values_at(path, header.offset) if len(group) > 1 else np.empty(0)
            if not any(np.array_equal(values, other, equal_nan=True) for other in seen):
                seen.append(values)
                parts[f"_field_{len(seen)}" if len(seen) > 1 else ""].append(header)
    return parts
