"""Statistics that need no measuring: in attributes, in a file, or published for PDEgym."""

import re
import warnings
from collections.abc import Mapping, Sequence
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
    attrs = {c.name: description.variables[c.variable].attrs for c in description.channels}
    declared = {
        name: [held.get(key) for key in DECLARED_STATISTICS] for name, held in attrs.items()
    }
    numbers = all(isinstance(value, int | float) for pair in declared.values() for value in pair)
    return {name: _moments(name, *pair) for name, pair in declared.items()} if numbers else None


def read_statistics(file: Path) -> Statistics:
    """JSON or YAML: `u: {mean: 0, std: 1}`, or The Well's `mean: {u: 0}` and `std: {u: 1}`.

    An entry of a list goes by its direction (velocity_x) and by its position (velocity@0).
    """
    try:
        table = yaml.safe_load(file.read_bytes())
        table = {
            str(key).lower() if str(key).lower() in ("mean", "std") else str(key): value
            for key, value in table.items()
        }
        if "mean" in table and "std" in table:
            table = {
                name: {"mean": mean, "std": table["std"][name]}
                for name, mean in table["mean"].items()
            }
        statistics = {}
        for name, entry in table.items():
            pair: Mapping[str, Any] = {key.lower(): value for key, value in entry.items()}
            shape = np.shape(pair["mean"])
            for position, index in enumerate(np.ndindex(shape)):
                moments = _moments(name, *(np.array(pair[key])[index] for key in ("mean", "std")))
                if max(shape, default=0) <= 3:
                    statistics[component_name(str(name), index)] = moments
                if shape:
                    statistics[f"{name}@{position}"] = moments
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"{file} does not hold statistics ({' '.join(str(error).split())}). Write a line for "
            "each channel, such as  u: {mean: 0.0, std: 1.5}"
        ) from error
    return statistics


def _moments(name: str, mean: Any, std: Any) -> Moments:
    moments = Moments(float(mean), float(std))
    if not np.isfinite(moments).all() or moments.std < 0:
        raise DataError(
            f"{name} has the mean {mean} and the std {std}, which must be finite and not negative"
        )
    return moments
