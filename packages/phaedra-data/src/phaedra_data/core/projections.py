"""Map projections, as the attributes of a CF grid mapping."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

# The names under which GDAL and rioxarray look for the grid mapping, and for a rotated placement.
GRID_MAPPING, TRANSFORM = "spatial_ref", "GeoTransform"
_DEFINING_TEXTS = ("grid_mapping_name", "epsg_code", TRANSFORM)


def grid_mapping(crs: str) -> dict[str, Any]:
    """From an EPSG code or a PROJ string. Empty if PROJ does not know it."""
    return dict(_grid_mapping(crs))


@cache
def _grid_mapping(crs: str) -> dict[str, Any]:
    import pyproj

    try:
        attrs = pyproj.CRS.from_user_input(crs).to_cf()
    except pyproj.exceptions.CRSError:
        return {}
    return attrs | ({"epsg_code": crs} if crs.startswith("EPSG:") else {})


def map_axes(x: np.ndarray, y: np.ndarray, mapping: Mapping[str, Any]) -> dict[str, Any]:
    """The coordinates x and y, with the attributes that say what they measure."""
    if mapping.get("grid_mapping_name") == "latitude_longitude":
        east = {"standard_name": "longitude", "units": "degrees_east"}
        north = {"standard_name": "latitude", "units": "degrees_north"}
    else:
        east, north = ({"standard_name": f"projection_{dim}_coordinate"} for dim in "xy")
    return {"x": ("x", x, east | {"axis": "X"}), "y": ("y", y, north | {"axis": "Y"})}


def grid_mapping_name(attrs: Mapping[Any, Any]) -> str:
    """The `crs` of both of CF's forms, "crs" and "crs: x y"."""
    return str(attrs.get("grid_mapping", "")).partition(":")[0].strip()


def same_projection(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """By the names and the numbers that two grid mappings share. Writers word the rest freely."""
    for key in first.keys() & second.keys():
        ours, theirs = np.ravel(first[key]), np.ravel(second[key])
        if {ours.dtype.kind, theirs.dtype.kind} <= set("iuf"):
            if ours.shape == theirs.shape and not np.allclose(ours, theirs):
                return False
        elif key in _DEFINING_TEXTS and first[key] != second[key]:
            return False
    return True
