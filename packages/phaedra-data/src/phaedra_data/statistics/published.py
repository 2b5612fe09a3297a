"""Statistics that need no measuring: in attributes, in a file, or published for PDEgym."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from phaedra_data.core.description import (
    DECLARED_STATISTICS,
    Description,
    Moments,
    Span,
    Statistics,
)
from phaedra_data.core.errors import DataError, DataWarning
from phaedra_data.core.names import component_name, listing
from phaedra_data.core.source import Source
from phaedra_data.statistics.measured import measure_channel

# What the authors' weights expect. They divide by the deviation plus 1e-6.
_AUTHORS = {
    "CE-KH": {
        "rho": (0.75, 0.22776),
        "u": (-0.016416, 0.112602),
        "v": (0.00005, 0.044217),
        "p": (1.0, 0.0083488),
    },
    "CE-RP": {
        "rho": (1.25204, 0.54691),
        "u": (0.008658, 0.258274),
        "v": (0.00598424, 0.256082),
        "p": (0.208898, 0.114176),
    },
    "CE-CRP": {
        "rho": (0.548238, 0.322666),
        "u": (0.00042, 0.275455),
        "v": (0.0026327, 0.275455),
        "p": (0.552022, 0.169886),
    },
    "CE-RPUI": {
        "rho": (0.54368621, 0.36185354),
        "u": (-0.00332036, 0.2106914),
        "v": (0.00215155, 0.215305),
        "p": (0.5488216, 0.1998227),
    },
    "CE-Gauss": {
        "rho": (1.0, 0.120093),
        "u": (0.000182, 0.589859),
        "v": (0.0, 0.58203),
        "p": (2.51268, 0.414882),
    },
    "NS-Gauss": {"u": (0.0, 0.61475), "v": (0.0, 0.607624)},
    "NS-Sines": {"u": (0.0, 0.335339), "v": (0.0, 0.334732)},
}
# The end of the name that each set's file has in the authors' `source_dataset` attribute.
_AUTHORS_FILES = {
    "KelvinHelmholtz": "CE-KH",
    "Riemann": "CE-RP",
    "RiemannCurved": "CE-CRP",
    "RiemannKelvinHelmholtz": "CE-RPUI",
    "Gauss": "CE-Gauss",
}
# PDEgym's channels that the authors did not use, and the trajectories that they are measured on.
_UNPUBLISHED, _MEASURED_TRAJECTORIES = ("E", "tracer"), 64


class PublishedStatistics(dict[str, Moments]):
    """Those of the PDEgym set called `name`."""

    name = ""

    @classmethod
    def of(cls, name: str) -> "PublishedStatistics":
        table = cls({n: Moments(mean, std + 1e-6) for n, (mean, std) in _AUTHORS[name].items()})
        table.name = name
        return table


PDEGYM_STATISTICS: dict[str, Statistics] = {name: PublishedStatistics.of(name) for name in _AUTHORS}


def completed_statistics(
    source: Source, given: Statistics, training: Sequence[Span] = ()
) -> Statistics:
    """Published statistics, checked against what the source says it is, and with what they lack.

    The channels that they do not cover are measured on the first of the `training` spans. Other
    statistics come back as they are.
    """
    if not isinstance(given, PublishedStatistics):
        return given
    description = source.description
    stated = str(description.coordinates.attrs.get("source_dataset", ""))
    if (made_from := _set_named_by(stated)) not in (None, given.name):
        raise DataError(
            f"The attribute source_dataset says that these data come from {made_from} ({stated}), "
            f"and the statistics are those of {given.name}. Pass $statistics.",
            statistics=made_from,
        )
    spans = list(training) or [Span(i, 0, length) for i, length in enumerate(description.lengths)]
    # In the authors' files of incompressible flows, rho is the tracer.
    unpublished = (*_UNPUBLISHED, "rho") if "p" not in description.channel_names else _UNPUBLISHED
    lacking = [n for n in description.channel_names if n in unpublished and n not in given]
    if lacking:
        message = f"The statistics of {given.name} lack {listing(lacking)}, which was measured."
        warnings.warn(DataWarning(message), stacklevel=2)
    return given | {n: measure_channel(source, n, spans[:_MEASURED_TRAJECTORIES]) for n in lacking}


def _set_named_by(file: str) -> str | None:
    stem = Path(file).stem
    if match := re.fullmatch(r"CEU_2D_(\w+?)(?:LowRes)?", stem):
        return _AUTHORS_FILES.get(match[1])
    if match := re.fullmatch(r"I\w*_2D_(Gauss|Sin)\w*", stem):
        return {"Gauss": "NS-Gauss", "Sin": "NS-Sines"}[match[1]]
    return stem if stem in _AUTHORS else None


def declared_statistics(description: Description) -> Statistics | None:
    """The attributes `global_mean` and `global_std`, if every variable has them."""
    variables = {c.name: description.variables[c.variable] for c in description.channels}
    attrs = {name: variable.attrs for name, variable in variables.items() if not variable.angle}
    declared = {
        name: [held.get(key) for key in DECLARED_STATISTICS] for name, held in attrs.items()
    }
    numbers = all(isinstance(value, int | float) for pair in declared.values() for value in pair)
    return (
        {n: checked_moments(n, *pair) for n, pair in declared.items()}
        if numbers and declared
        else None
    )


def read_statistics(file: Path) -> Statistics:
    """JSON or YAML: `u: {mean: 0, std: 1}`, or The Well's `mean: {u: 0}` and `std: {u: 1}`.

    An entry of a list goes by its direction (velocity_x) and by its position (velocity@0).
    """
    try:
        table = yaml.safe_load(file.read_bytes())
        if not isinstance(table, dict):
            raise ValueError("it names no channel")
        table = {
            str(key).strip().lower() if _is_moment(key) else str(key).strip(): value
            for key, value in table.items()
        }
        if "mean" in table and "std" in table:
            table = {
                name: {key: table[key].get(name) for key in ("mean", "std")}
                for name in table["mean"] | table["std"]
            }
        statistics = {}
        for name, entry in table.items():
            pair = _pair(name, entry)
            shape = pair[0].shape
            for position, index in enumerate(np.ndindex(shape)):
                moments = checked_moments(name, *(values[index] for values in pair))
                if max(shape, default=0) <= 3:
                    statistics[component_name(str(name), index)] = moments
                if shape:
                    statistics[f"{name}@{position}"] = moments
    except DataError as error:
        raise error.prefixed(str(file)) from None
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"{file} does not hold statistics ({' '.join(str(error).split())}). Write a line for "
            "each channel, such as  u: {mean: 0.0, std: 1.5}"
        ) from error
    return statistics


def _is_moment(key: object) -> bool:
    return str(key).strip().lower() in ("mean", "std")


def _pair(name: str, entry: Any) -> tuple[np.ndarray, np.ndarray]:
    """A channel's means and deviations, as they were written."""
    items = entry.items() if isinstance(entry, Mapping) else ()
    known = {str(key).strip().lower(): value for key, value in items}
    mean, std = (np.array(known.get(key), object) for key in ("mean", "std"))
    if mean.shape != std.shape or not mean.size:
        raise DataError(f"{name} has {mean.size} means and {std.size} stds. Give one of each.")
    return mean, std


def checked_moments(name: str, mean: Any, std: Any) -> Moments:
    """Refuses a value that is missing, no number or impossible, by its channel's name."""
    moments = Moments(_number(name, "mean", mean), _number(name, "std", std))
    if not np.isfinite(moments).all() or moments.std < 0:
        raise DataError(
            f"{name} has the mean {mean} and the std {std}. Both must be finite, and the std not "
            "negative."
        )
    return moments


def _number(name: str, kind: str, value: Any) -> float:
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError):
            return float(value)
    empty = value is None or not str(value).strip()
    cause = f"{name} has no {kind}" if empty else f"The {kind} of {name} is {value!r}"
    raise DataError(f"{cause}. Give it a number, as in  {name}: {{mean: 0.0, std: 1.5}}")
