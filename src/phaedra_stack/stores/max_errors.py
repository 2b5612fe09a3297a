"""Reads `max_error`: the largest error that each variable or channel may have at any point."""

import math
from collections.abc import Mapping

from phaedra_data import Description
from phaedra_data.core.angles import Rejoined
from phaedra_data.core.description import Angle
from phaedra_data.core.names import require
from phaedra_stack.errors import UsageError
from phaedra_stack.words import as_names, assignments

MaxErrorLike = Mapping[str, float | str] | float | str | None
# What float32 may lose between a direction and its sine and cosine, in radians.
_ANGLE_ROUNDING = 4e-6


def max_errors(given: MaxErrorLike, description: Description) -> dict[str, float]:
    """Returns the bound of each channel that has one. A channel's own outranks its variable's."""
    if given is None:
        return {}
    if isinstance(given, str) and "=" in given:
        try:
            given = assignments(as_names(given))
        except ValueError:
            raise _refusal(given) from None
    whole = Rejoined(description).description
    if not isinstance(given, Mapping):
        given = dict.fromkeys(whole.variables, given)
    known = [name for one in (whole, description) for name in (*one.variables, *one.channel_names)]
    names = dict.fromkeys(known)
    bounds = {require(typed, names, "variable"): _bound(value) for typed, value in given.items()}
    found = {}
    for channel in description.channels:
        bound = bounds.get(channel.name, bounds.get(channel.variable))
        if bound is None and (angle := description.variables[channel.variable].angle):
            level = "".join(channel.name.partition("@")[1:])
            of_angle = bounds.get(angle.name + level, bounds.get(angle.name))
            bound = None if of_angle is None else _of_sine_and_cosine(of_angle, angle)
        if bound is not None:
            found[channel.name] = bound
    return found


def _of_sine_and_cosine(bound: float, angle: Angle) -> float:
    """The bound on each of the two that keeps their direction within `bound`."""
    radians = 2 * math.pi * bound / angle.turn
    if radians < 2 * _ANGLE_ROUNDING:
        raise UsageError(
            f"The direction {angle.name} is stored as its sine and cosine, which round it. Give it "
            "a bound of at least $max_error.",
            max_error={angle.name: float(f"{_ANGLE_ROUNDING * angle.turn / 3:.2g}")},
        )
    if math.isinf(bound):
        return bound
    return math.sin(min(radians - _ANGLE_ROUNDING, math.pi / 2)) / math.sqrt(2)


def _bound(value: float | str) -> float:
    try:
        if (bound := float(value)) >= 0 and not isinstance(value, bool):
            return bound
    except (TypeError, ValueError):
        pass
    raise _refusal(value)


def _refusal(value: object) -> UsageError:
    return UsageError(
        f"{value!r} is no error bound. Give each variable one number from 0, in its own units, as "
        "in $max_error.",
        max_error={"u": 0.01},
    )
