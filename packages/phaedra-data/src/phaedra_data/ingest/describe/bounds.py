"""The limits that a channel's values keep: from the file's attributes, or as the user declares."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from phaedra_data.core.attributes import plain
from phaedra_data.core.description import Channel, Description
from phaedra_data.core.names import find, require
from phaedra_data.core.units import unit_conversion
from phaedra_data.ingest.describe.sample import Sample
from phaedra_data.ingest.options import ReadOptions

# CF's standard names of parts of a whole, but not those of their changes or errors.
_FRACTION = re.compile(
    r"(?!.*(tendency|anomaly|change|difference|product|ratio_of|derivative|integral))"
    r"(\w*(area_fraction|albedo)\w*|\w*(mass|mole|volume)_fraction\w*|fraction_of_\w+)"
)
# A model's own fractions overshoot by up to this share.
_SLACK = 0.05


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


def without_broken_fractions(
    description: Description, sample: Sample, options: ReadOptions
) -> Description:
    """Percentages and anomalies often keep a fraction's name and units, and must not be clipped."""
    names = dict.fromkeys([*description.variables, *description.channel_names])
    declared = {find(typed, names) for typed in options.bounds}
    channels = description.channels
    for name, variable in description.variables.items():
        whole = fraction_bounds(variable.attrs)[1]
        own = [c for c in channels if c.variable == name and not declared & {name, c.name}]
        if whole == math.inf or not own:
            continue
        fields = sample.fields(own[0].name) / whole
        below, above = (fields < -_SLACK).any(), (fields > 1 + _SLACK).any()
        low, high = own[0].bounds
        low = -math.inf if below and low == 0 and not own[0].non_negative else low
        high = math.inf if above and high == whole else high
        channels = tuple(c.within(low, high) if c in own else c for c in channels)
    return replace(description, channels=channels)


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
