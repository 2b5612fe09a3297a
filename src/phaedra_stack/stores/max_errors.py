"""Reads `max_error`: the largest error that each variable or channel may have at any point."""

from collections.abc import Mapping

from phaedra_data import Description
from phaedra_data.core.names import require
from phaedra_stack.errors import UsageError
from phaedra_stack.words import as_names, assignments

MaxErrorLike = Mapping[str, float | str] | float | str | None


def max_errors(given: MaxErrorLike, description: Description) -> dict[str, float]:
    """Returns the bound of each channel that has one. A channel's own outranks its variable's."""
    if given is None:
        return {}
    if isinstance(given, str) and "=" in given:
        try:
            given = assignments(as_names(given))
        except ValueError:
            raise _refusal(given) from None
    if not isinstance(given, Mapping):
        return dict.fromkeys(description.channel_names, _bound(given))
    names = dict.fromkeys([*description.variables, *description.channel_names])
    bounds = {require(typed, names, "variable"): _bound(value) for typed, value in given.items()}
    found = {c.name: bounds.get(c.name, bounds.get(c.variable)) for c in description.channels}
    return {name: bound for name, bound in found.items() if bound is not None}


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
