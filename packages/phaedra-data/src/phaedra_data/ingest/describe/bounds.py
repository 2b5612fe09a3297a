"""The limits that a channel's values keep: from the file's attributes, or as the user declares."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from phaedra_data.core.attributes import plain
from phaedra_data.core.description import Channel, Description
from phaedra_data.core.names import require
from phaedra_data.core.units import unit_conversion
from phaedra_data.ingest.options import ReadOptions

# CF's standard names of parts of a whole, but not those of their changes or errors.
_FRACTION = re.compile(
    r"(?!.*(tendency|anomaly|change|difference|product|ratio_of|derivative|integral))"
    r"(\w*(area_fraction|albedo)\w*|\w*(mass|mole|volume)_fraction\w*|fraction_of_\w+)"
)


def declared_bounds(attrs: Mapping[Any, Any]) -> tuple[float, float]:
    """The limits of a decoded variable, by `valid_min`, `valid_max` and its standard name."""
    low, high = (plain(attrs.get(key)) for key in ("valid_min", "valid_max"))
    least, most = fraction_bounds(attrs)
    return (
        float(low) if isinstance(low, int | float) and low > least else least,
        float(high) if isinstance(high, int | float) and high < most else most,
    )


def fraction_bounds(attrs: Mapping[Any, Any]) -> tuple[float, float]:
    """From nothing to the whole, in the variable's units, if its standard name is a fraction's."""
    if _FRACTION.fullmatch(str(attrs.get("standard_name")).strip().lower()):
        conversion = unit_conversion("1", attrs.get("units", ""))
        if conversion is not None:
            return 0.0, conversion.scale
    return -math.inf, math.inf


def with_bounds(
    description: Description, files: Sequence[Description], options: ReadOptions
) -> Description:
    """Widens each channel's limits to those of all its `files`, and applies the option `bounds`."""
    stated: dict[str, set[tuple[float, float]]] = {}
    for channel in (channel for file in files for channel in file.channels):
        stated.setdefault(channel.name, set()).add(channel.bounds)
    channels = [_widened(c, stated.get(c.name, set())) for c in description.channels]
    names = dict.fromkeys([*description.variables, *description.channel_names])
    for typed, (low, high) in options.bounds.items():
        name = require(typed, names, "variable")
        channels = [
            _overridden(c, low, high) if name in (c.name, c.variable) else c for c in channels
        ]
    return replace(description, channels=tuple(channels))


def _widened(channel: Channel, others: set[tuple[float, float]]) -> Channel:
    lows, highs = zip(channel.bounds, *others, strict=True)
    return channel.within(min(lows), max(highs))


def _overridden(channel: Channel, low: float | None, high: float | None) -> Channel:
    """An end that is not given stays as it was, unless the given end lies beyond it."""
    old_low, old_high = channel.bounds
    if low is None:
        low = old_low if high is None or old_low < high else -math.inf
    if high is None:
        high = old_high if old_high > low else math.inf
    return replace(channel, non_negative=low == 0).within(low, high)
