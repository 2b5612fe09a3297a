"""The first file describes the whole, so what it says must hold for the others too."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from phaedra_data.core.axes import role_of
from phaedra_data.core.description import DECLARED_STATISTICS
from phaedra_data.core.errors import DataError
from phaedra_data.core.projections import same_projection
from phaedra_data.core.units import unit_conversion
from phaedra_data.ingest.describe.one_file import Part


def with_common_attributes(parts: Sequence[Part]) -> list[Part]:
    """Statistics that not all files declare are dropped. Other units are refused."""
    variables = {}
    for name, variable in parts[0].description.variables.items():
        everywhere = [part.description.variables.get(name, variable).attrs for part in parts]
        stated = [(a["units"], p) for a, p in zip(everywhere, parts, strict=True) if "units" in a]
        for units, part in stated[1:]:
            conversion = unit_conversion(units, stated[0][0])
            if conversion is None or conversion.changes_values:
                raise DataError(
                    f"{name} has the units {units} in {part.contents.origin}, but {stated[0][0]} "
                    f"in {stated[0][1].contents.origin}. Convert one, or read them separately."
                )
        varying = {k for k in DECLARED_STATISTICS if len({str(a.get(k)) for a in everywhere}) > 1}
        attrs = {key: value for key, value in variable.attrs.items() if key not in varying}
        variables[name] = replace(variable, attrs=attrs)
    return [
        replace(parts[0], description=replace(parts[0].description, variables=variables)),
        *parts[1:],
    ]


def check_one_projection(parts: Sequence[Part]) -> None:
    for part in parts[1:]:
        if not same_projection(parts[0].description.projection, part.description.projection):
            raise DataError(
                f"{parts[0].contents.origin} and {part.contents.origin} are in different map "
                "projections. Reproject one, or read them separately."
            )


def check_one_level(parts: Sequence[Part]) -> None:
    """Files of one level each would pass for samples, and share their statistics."""
    first = parts[0].description.coordinates
    scalars = (name for name in first.coords if first[name].ndim == 0)
    levels = (name for name in scalars if role_of(first, name) in ("channel", "level", "depth"))
    for name, part in product(levels, parts):
        theirs = part.description.coordinates.variables.get(name)
        if theirs is not None and not theirs.equals(first.variables[name]):
            raise DataError(
                f"{parts[0].contents.origin} and {part.contents.origin} are at different {name} "
                f"values. Combine them along a {name} axis, read them separately, or pass $join.",
                join="samples",
            )


def have_same_points(first: Part, second: Part) -> bool:
    ours, theirs = (
        {part.description.own_points(name, 0) for name in part.description.variables}
        for part in (first, second)
    )
    return ours == theirs


def check_fixed_points(chain: Sequence[Part]) -> None:
    for part in (part for part in chain if not have_same_points(chain[0], part)):
        kind = "mesh moves or adapts" if part.contents.mesh else "grid changes"
        raise DataError(
            f"The {kind} in time: {part.contents.origin} has other points than "
            f"{chain[0].contents.origin}. Resample every step on one mesh or grid or, if the files "
            "are separate runs, pass $join.",
            join="samples",
        )
