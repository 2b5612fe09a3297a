"""What each axis of an array means: space, time, a sample or a channel."""

import re
from collections.abc import Hashable, Mapping
from typing import Literal

import xarray as xr

from phaedra_data.core.times import is_calendar

Role = Literal["x", "y", "space", "depth", "time", "lead", "sample", "level", "channel", "cells"]
Roles = Mapping[str, Role | None]
HORIZONTAL: tuple[Role, ...] = ("x", "y", "space")
VERTICAL: tuple[Role, ...] = ("depth", "level")

_PREFIX = r"(?:n|dim_?|grid_?|token_|g\d+_)?"
_STAGGER = (
    r"(?:[_ -]?(?:\d+|[ctuvwfghqm]|p1|rho|psi|stag|faces?|edges?|nodes?|cent(?:er|re)s?|coord\w*"
    r"|dim|index|grid(?:_\w+)?|[acf]{3}))?"
)
_DEGREES = r"(?:s?r|n|s|g\d+_)?"
_PATTERNS: dict[Role, str] = {
    "x": rf"(?:{_PREFIX}x|xi|{_DEGREES}lon|long|longitude|west_east|easting|n?i|col(?:umn)?s?"
    rf"|width|w){_STAGGER}",
    "y": rf"(?:{_PREFIX}y|eta|{_DEGREES}lat|latitude|south_north|northing|n?j|rows?|h){_STAGGER}",
    "space": r"r|radius|theta|phi|log_r",
    "depth": rf"(?:n?z|height|depth|altitude){_STAGGER}",
    "lead": r"step|lead(?:_?time)?|prediction_timedelta|forecast_(?:period|hour)",
    "time": r"n?t|.*times?(?:_.*|\d*)|time.*|frames?|steps|dates?|days?|months?|years?|snapshots?",
    "sample": r"(?:n_?)?(?:sample|member|batch|run|sim|simulation|case|realis?z?ation|tile)"
    r"s?(?:_id)?|number|trajector(?:y|ies)|traj|ens(?:emble)?(?:_member)?|n|b",
    "level": r".*(?:lev|layer|isobaric|pres|depth|height|sigma|hybrid).*|bottom_top.*|s_rho|s_w"
    r"|lv_.*",
    "channel": r".*(?:band|chan|comp).*|wavelength|c|var(?:iable)?s?|fields?|features?|vec(?:tor)?"
    r"|n?dims?|d|dir(?:ection)?s?|xyz?|uvw?|sweep",
    "cells": r"n?_?(?:cell|node|point|station|elem(?:ent)?|face|vertice|edge|site|value|particle)s?"
    r"|ncol|rgrid|(?:num|number_of)_(?:cell|node|point|element)s",
}
_BY_ATTRIBUTE: dict[str, Role] = {
    **dict.fromkeys(
        ("X", "degrees_east", "degrees_E", "longitude", "projection_x_coordinate"), "x"
    ),
    **dict.fromkeys(
        ("Y", "degrees_north", "degrees_N", "latitude", "projection_y_coordinate"), "y"
    ),
    **dict.fromkeys(("hPa", "Pa", "mb", "millibar", "millibars", "air_pressure"), "level"),
    "T": "time",
    "time": "time",
    "forecast_period": "lead",
    "Z": "depth",
    "realization": "sample",
}


def role_of_name(name: Hashable) -> Role | None:
    text = str(name).lower().removesuffix("_axis")
    return next((role for role, pattern in _PATTERNS.items() if re.fullmatch(pattern, text)), None)


def role_of(dataset: xr.Dataset, dim: Hashable) -> Role | None:
    """From the CF attributes or type of the axis's coordinate, and else from its name."""
    if (coordinate := dataset.variables.get(dim)) is not None:
        for key in ("standard_name", "axis", "cartesian_axis", "units"):
            if role := _BY_ATTRIBUTE.get(str(coordinate.attrs.get(key))):
                return role
        if coordinate.dtype.kind == "m":
            return "lead"
        if coordinate.ndim == 1 and is_calendar(coordinate.values):
            return "time"
        if "positive" in coordinate.attrs:
            return role_of_name(dim) or "level"
    return role_of_name(dim)


def spatial_dims(dims: tuple[str, ...], roles: Roles, rank: int = 2) -> tuple[str, ...]:
    """The axes that make a field, in the array's order; none if they are too few or unclear."""
    chosen = [dim for dim in dims if roles[dim] in HORIZONTAL]
    # A vertical axis is a slice's second axis. Beside two others it counts a plane's levels.
    weaker = (*VERTICAL, None) if rank != 2 else ("depth", None) if chosen else (None,)
    for role in weaker:
        candidates = [dim for dim in dims if roles[dim] == role]
        if len(chosen) + len(candidates) == rank:
            chosen += candidates
    if rank == 2 and len(chosen) == 3:
        chosen = [dim for dim in chosen if roles[dim] != "space"][-2:]
    return tuple(dim for dim in dims if dim in chosen) if len(chosen) == rank else ()


def cell_axes(dataset: xr.Dataset) -> set[str]:
    """Axes along which both an x and a y are listed, and those of a UGRID mesh."""
    meshed = {
        str(dim)
        for array in dataset.variables.values()
        if str(array.attrs.get("cf_role")).endswith("_connectivity")
        for dim in array.dims
    }
    vectors = [
        (str(v.dims[0]), role_of_name(n))
        for n, v in dataset.variables.items()
        if v.ndim == 1 and n not in ("h", "w", "eta")  # On a line, these are fields.
    ]
    along_x, along_y = ({dim for dim, role in vectors if role == axis} for axis in "xy")
    return meshed | {dim for dim in along_x & along_y if role_of(dataset, dim) in (None, "cells")}


def is_longitude(dataset: xr.Dataset, dim: str) -> bool:
    units = str(dataset[dim].attrs.get("units", "")).lower()
    return bool(
        re.fullmatch(r"lon|long|longitude", dim.lower())
        or re.fullmatch(r"degrees?_?e(ast)?", units)
    )
