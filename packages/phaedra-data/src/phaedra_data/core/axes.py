"""What each axis of an array means: space, time, a sample or a channel."""

import re
from collections.abc import Hashable
from typing import Literal

import xarray as xr

from phaedra_data.core.times import is_calendar

Role = Literal["x", "y", "space", "depth", "time", "lead", "sample", "channel", "cells"]

_PREFIX = r"(?:n|dim_?|grid_|token_)?"
_STAGGER = r"(?:[_ -]?(?:\d+|[ctuvfgh]|rho|psi|stag|cent(?:er|re)s?|coord\w*|dim|index|grid_\w))?"
_PATTERNS: dict[Role, str] = {
    "x": rf"(?:{_PREFIX}x|xi|[rn]?lon|long|longitude|west_east|easting|n?i|col(?:umn)?s?|width|w)"
    + _STAGGER,
    "y": rf"(?:{_PREFIX}y|eta|[rn]?lat|latitude|south_north|northing|n?j|rows?|h){_STAGGER}",
    "space": r"r|radius|theta|phi|log_r",
    "depth": rf"(?:n?z|height|depth|altitude){_STAGGER}",
    "lead": r"step|lead(?:_?time)?|prediction_timedelta|forecast_(?:period|hour)",
    "time": r"n?t|.*times?(?:_.*|\d*)|time.*|frames?|steps|dates?|days?|months?|years?|snapshots?",
    "sample": r"(?:n_?)?(?:sample|member|batch|run|sim|simulation|case|realis?z?ation|tile)"
    r"s?(?:_id)?|number|trajector(?:y|ies)|traj|ens(?:emble)?(?:_member)?|n|b",
    "channel": r".*(?:lev|band|chan|comp|layer|isobaric|pres|depth|height|sigma|hybrid).*"
    r"|wavelength|c|var(?:iable)?s?|fields?|features?|bottom_top.*|s_rho",
    "cells": r"n?_?(?:cell|node|point|station|element|face|vertice|edge|site|value)s?|ncol|rgrid",
}
_BY_ATTRIBUTE: dict[str, Role] = {
    **{"X": "x", "degrees_east": "x", "longitude": "x", "projection_x_coordinate": "x"},
    **{"Y": "y", "degrees_north": "y", "latitude": "y", "projection_y_coordinate": "y"},
    **{
        "T": "time",
        "time": "time",
        "forecast_period": "lead",
        "Z": "depth",
        "realization": "sample",
    },
}


def role_of_name(name: Hashable) -> Role | None:
    text = str(name).lower().removesuffix("_axis")
    return next((role for role, pattern in _PATTERNS.items() if re.fullmatch(pattern, text)), None)


def role_of(dataset: xr.Dataset, dim: Hashable) -> Role | None:
    """From the CF attributes or type of the axis's coordinate, and else from its name."""
    if (coordinate := dataset.variables.get(dim)) is not None:
        for key in ("standard_name", "axis", "units"):
            if role := _BY_ATTRIBUTE.get(str(coordinate.attrs.get(key))):
                return role
        if coordinate.dtype.kind == "m":
            return "lead"
        if coordinate.ndim == 1 and is_calendar(coordinate.values):
            return "time"
    return role_of_name(dim)


def spatial_dims(dims: tuple[str, ...], roles: dict[str, Role | None]) -> tuple[str, ...]:
    """The two axes that make a field, in the array's order; fewer if it has none or is unclear."""
    chosen = [dim for dim in dims if roles[dim] in ("x", "y", "space")]
    # A vertical axis is a slice's second axis, but a volume's levels.
    for weaker in ("depth", None) if chosen else (None,):
        candidates = [dim for dim in dims if roles[dim] == weaker]
        if len(chosen) + len(candidates) == 2:
            chosen += candidates
    if len(chosen) == 3:
        chosen = [dim for dim in chosen if roles[dim] != "space"][-2:]
    return tuple(dim for dim in dims if dim in chosen) if len(chosen) == 2 else ()


def cell_axes(dataset: xr.Dataset) -> set[str]:
    """Axes along which both an x and a y are listed, such as cells with their lat and lon."""
    vectors = [
        (str(v.dims[0]), role_of_name(n)) for n, v in dataset.variables.items() if v.ndim == 1
    ]
    along_x, along_y = ({dim for dim, role in vectors if role == axis} for axis in "xy")
    return {dim for dim in along_x & along_y if role_of(dataset, dim) is None}


def is_longitude(dataset: xr.Dataset, dim: str) -> bool:
    units = str(dataset[dim].attrs.get("units", "")).lower()
    return bool(
        re.fullmatch(r"lon|long|longitude", dim.lower())
        or re.fullmatch(r"degrees?_?e(ast)?", units)
    )
