"""Statistics that need no measuring: in attributes, in a file, or published for PDEgym."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from phaedra_data.core.description import DECLARED_STATISTICS, Description, Moments, Statistics
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import component_name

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
PDEGYM_STATISTICS: dict[str, Statistics] = {
    name: {variable: Moments(mean, std + 1e-6) for variable, (mean, std) in table.items()}
    for name, table in _AUTHORS.items()
}


def declared_statistics(description: Description) -> Statistics | None:
    """The attributes `global_mean` and `global_std`, if every variable has them."""
    attrs = {c.name: description.variables[c.variable].attrs for c in description.channels}
    declared = {name: [own.get(key) for key in DECLARED_STATISTICS] for name, own in attrs.items()}
    numbers = all(isinstance(value, int | float) for pair in declared.values() for value in pair)
    return {name: _moments(name, *pair) for name, pair in declared.items()} if numbers else None


def read_statistics(file: Path) -> Statistics:
    """JSON or YAML: `u: {mean: 0, std: 1}`, or The Well's `mean: {u: 0}` and `std: {u: 1}`."""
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
            for index in np.ndindex(np.shape(pair["mean"])):
                label = component_name(str(name), index)
                statistics[label] = _moments(
                    label, *(np.array(pair[key])[index] for key in ("mean", "std"))
                )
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
