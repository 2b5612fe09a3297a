"""Attributes from any format, in the types that JSON and NetCDF can hold."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

# They describe the input's bytes. On other values they would rescale or hide them.
_OF_THE_STORAGE = {
    *("scale_factor", "add_offset", "missing_value", "valid_range", "valid_min", "valid_max"),
    *("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "coordinates"),
}


def plain(value: Any) -> Any:
    """The same value in JSON's types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str | int | float | None) else str(value)


def netcdf_attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in plain(attrs).items():
        if key in _OF_THE_STORAGE or not re.match(r"[^\W_]", key):
            continue
        items = value if isinstance(value, list) else [value]
        kinds = {type(item) for item in items}
        held = kinds == {str} or (kinds and kinds <= {int, float})
        kept[key.replace("/", ".").strip()] = value if held else json.dumps(value)
    return kept


def storable(coordinates: xr.Dataset) -> xr.Dataset:
    """A copy that NetCDF accepts, without the packing and chunks of the file that it came from."""
    flat = {name: str(name).replace("/", ".") for name in coordinates.variables if "/" in str(name)}
    copy = coordinates.rename_vars(flat).copy()
    copy.attrs, copy.encoding = netcdf_attributes(copy.attrs), {}
    for variable in copy.variables.values():
        variable.attrs = netcdf_attributes(variable.attrs)
        dates = {k: v for k, v in variable.encoding.items() if k in ("units", "calendar")}
        if str(variable.attrs.get("bounds")) not in copy.variables:
            variable.attrs.pop("bounds", None)
        variable.encoding = dates | {"dtype": "float64"} if dates else {}
    return copy
