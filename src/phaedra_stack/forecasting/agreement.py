"""Refuses an input whose boundary or level is not that of a model's training data."""

import numpy as np
import xarray as xr

from phaedra_data import Description
from phaedra_data.core.axes import VERTICAL, role_of
from phaedra_data.core.boundaries import stated_periodic
from phaedra_data.core.grid import Axis
from phaedra_data.core.names import find, listing
from phaedra_data.core.units import unit_conversion
from phaedra_stack.errors import UsageError

_TOLD_BY = {"file": "its file says", "data": "its values show"}


def check_boundaries(trained: Description, given: Description) -> None:
    """An input that leaves its boundary open takes the model's."""
    theirs = [given.grid.axes[i] for i in trained.grid.counterparts(given.grid)]
    pairs = list(zip(trained.grid.axes, theirs, strict=True))
    for ours, axis in pairs:
        basis = given.boundaries.get(axis.name, "unknown")
        if axis.periodic == ours.periodic or basis == "unknown":
            continue
        if basis == "data" and trained.boundaries.get(ours.name) == "after the start":
            continue
        if basis in _TOLD_BY and not _is_certain(trained, ours):
            continue
        kind, other = ("periodic", "not") if axis.periodic else ("not periodic", "periodic")
        raise UsageError(
            f"The input has another boundary: its axis {axis.name} is {kind}, as "
            f"{_TOLD_BY.get(basis, 'was asked for')}, and the model's is {other}. Train a model "
            "on such data or, to use the model's boundary, pass $periodic.",
            periodic=",".join(axis.name for ours, axis in pairs if ours.periodic) or "none",
        )


def _is_certain(trained: Description, axis: Axis) -> bool:
    """False where data like the training data may well say something else."""
    if basis := trained.boundaries.get(axis.name):
        return basis not in ("unknown", "override")
    # Formats 1 and 2 do not say how the boundary was known.
    stated = stated_periodic(trained.coordinates.attrs, axis.name)
    return axis.periodic if stated is None else stated == axis.periodic


def check_levels(trained: Description, given: Description) -> None:
    """A level goes by its name or else by its units. An input that names none passes."""
    known, levels = _levels(trained), _levels(given)
    others = [name for name in levels if name.lower() not in map(str.lower, known)]
    for name, ours in known.items():
        compared = [theirs for theirs in levels if theirs.lower() == name.lower()] or others
        if compared and not any(_is_among(levels[theirs], ours) for theirs in compared):
            raise UsageError(
                f"The input is at another level: {_text(compared[0], levels[compared[0]])}, and "
                f"the model's data were at {_text(name, ours)}. Give it data of that level, or "
                f"train a model on these. If the level does not matter, drop {compared[0]}."
            )


def _levels(description: Description) -> dict[str, xr.Variable]:
    """The vertical coordinates that place a whole trajectory, unless they are parameters."""
    coordinates = description.coordinates
    return {
        str(name): array.variable
        for name, array in coordinates.coords.items()
        if set(array.dims) <= set(description.samples)
        and array.dtype.kind in "iuf"
        and role_of(coordinates, name) in VERTICAL
        and find(str(name), description.parameters) is None
    }


def _is_among(given: xr.Variable, known: xr.Variable) -> bool:
    conversion = unit_conversion(given.attrs.get("units", ""), known.attrs.get("units", ""))
    if conversion is None:
        return False
    values = np.unique(conversion.apply(given.values))
    same = np.isclose(values[:, None], np.unique(known.values), rtol=1e-4, equal_nan=True)
    return bool(same.any(1).all())


def _text(name: str, level: xr.Variable) -> str:
    values = listing((f"{value:g}" for value in np.unique(level.values)), 4)
    return f"{name} = {values} {level.attrs.get('units', '')}".rstrip()
