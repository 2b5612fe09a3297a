"""From stored numbers to physical values, for every format alike: packing, fills and limits."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataWarning
from phaedra_data.core.projections import grid_mapping_name
from phaedra_data.core.times import with_dates
from phaedra_data.ingest.formats.tree import mapped

# How HDF5 products spell CF's attributes, in lower case and without separators.
_FILLS = ("fillvalue", "missingvalue", "codemissingvalue", "nodata", "nodatavalue")
_PACKINGS = {"scalefactor": ("addoffset", "offset"), "slope": ("intercept",), "gain": ("offset",)}
_LIMITS = ("valid_range", "valid_min", "valid_max")
# Flags are a few numbers. More than these outside the limits are likely to be data.
_MOST_FLAGS = 32


def decoded(dataset: xr.Dataset) -> xr.Dataset:
    """Holes become NaN and times dates, and bounds and grid mappings become coordinates."""
    dataset = dataset.copy()
    for array in dataset.data_vars.variables.values():
        array.attrs = _in_cf_spelling(array)
    with warnings.catch_warnings(action="ignore"):
        dataset = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
    for scalar in (array for array in dataset.variables.values() if array.size == 1):
        scalar.load()  # Later it would mean opening the file again.
    arrays = dataset.data_vars.variables.items()
    limited = {n: _limited(str(n), array) for n, array in arrays if _has_limits(array)}
    # Not decode_coords="all": it would take a surface pressure named in formula_terms as well.
    links = {
        name
        for array in dataset.variables.values()
        for name in (str(array.attrs.get("bounds")), grid_mapping_name(array.attrs))
    }
    return with_dates(dataset.assign(limited).set_coords(links & set(dataset.data_vars)))


def _in_cf_spelling(array: xr.Variable) -> dict[str, Any]:
    attrs = dict(array.attrs)
    if "grid_mapping" in array.encoding:
        attrs["grid_mapping"] = array.encoding["grid_mapping"]
    if array.dtype.kind not in "iuf" or not array.ndim:
        return attrs
    keys = {
        str(key).lower().replace("_", "").replace(" ", ""): key
        for key in attrs
        if key != "_FillValue"
    }
    fills: list[float] = []
    for key in (keys[name] for name in _FILLS if name in keys):
        with suppress(ValueError, TypeError):
            fills += np.ravel(attrs[key]).astype(float).tolist()
            del attrs[key]
    if fills and "missing_value" not in array.encoding:
        # A float32 field holds -9999.9 as float32 rounds it.
        attrs["missing_value"] = np.array(fills, array.dtype if array.dtype.kind == "f" else float)
    if array.dtype.kind in "iu" and not {"scale_factor", "add_offset"} & set(attrs):
        for scale in _PACKINGS.keys() & keys.keys():
            offset = next((keys[name] for name in _PACKINGS[scale] if name in keys), None)
            with suppress(ValueError, TypeError):
                packing = float(attrs[keys[scale]]), float(attrs.get(offset, 0))
                attrs = {k: v for k, v in attrs.items() if k not in (keys[scale], offset)}
                attrs["scale_factor"], attrs["add_offset"] = packing
    return attrs


def _has_limits(array: xr.Variable) -> bool:
    is_time = " since " in str(array.attrs.get("units"))
    numbers = array.dtype.kind in "iuf" and array.ndim > 0
    return numbers and not is_time and any(key in array.attrs for key in _LIMITS)


def _limited(name: str, array: xr.Variable) -> xr.Variable:
    """Values outside CF's limits are holes. The limits that remain are in physical units."""
    attrs, encoding = array.attrs, array.encoding
    stated = attrs.get(
        "valid_range", [attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)]
    )
    try:
        words = stated.replace(",", " ").split() if isinstance(stated, str) else stated
        limits = np.array([np.asarray(word, float).item() for word in words]).reshape(2)
    except (ValueError, TypeError):
        return array
    stored, slack = np.dtype(encoding.get("dtype", array.dtype)), 0.0
    if str(encoding.get("_Unsigned")).lower() == "true" and stored.kind == "i":
        stored = np.dtype(f"u{stored.itemsize}")
        limits = np.where(np.isfinite(limits) & (limits < 0), limits + 256**stored.itemsize, limits)
    kept = {"valid_min": 0, "valid_max": 1}
    if {"scale_factor", "add_offset"} & set(encoding):
        scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
        slack = abs(scale) / 2 * (stored.kind != "f")
        if _are_packed(limits, array, scale, offset, stored):
            # The whole range of the stored type tells how this file is packed, and is no physics.
            if _spans(limits, stored):
                kept = {"valid_min": 0} if offset == 0 and limits[0] == 0 else {}
            limits = np.sort(scale * limits + offset)
    elif array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            limits = limits.astype(array.dtype).astype(float)
    if not limits[0] < limits[1]:
        return array
    limited = mapped(array, partial(_within, name, limits[0] - slack, limits[1] + slack))
    limited.attrs = {key: value for key, value in attrs.items() if key not in _LIMITS}
    limited.attrs |= {key: limits[end] for key, end in kept.items()}
    return limited


def _are_packed(
    limits: np.ndarray, array: xr.Variable, scale: float, offset: float, stored: np.dtype
) -> bool:
    """Tells packed limits, as CF wants them, from the physical ones that many files have."""
    given = [np.asarray(array.attrs[key]).dtype for key in _LIMITS if key in array.attrs]
    if stored.kind != "f":
        if all(kind.kind in "iu" and kind.itemsize == stored.itemsize for kind in given):
            return True
        finite, span = limits[np.isfinite(limits)], np.iinfo(stored)

        def fit(numbers: np.ndarray) -> bool:
            return bool(((numbers > span.min - 1) & (numbers < span.max + 1)).all())

        floats = any(kind.kind == "f" for kind in given)
        if floats and (not fit(finite) or (finite % 1).any() or fit((finite - offset) / scale)):
            return False
    # Both readings are possible. The packed one holds if it hides only flags, or hides less.
    values, slack = _some_values(array), abs(scale) / 2 * (stored.kind != "f")
    as_packed, as_physical = (
        int(np.count_nonzero((values < low - slack) | (values > high + slack)))
        for low, high in (np.sort(scale * limits + offset), limits)
    )
    return as_packed <= max(as_physical, min(_MOST_FLAGS, len(values) - as_packed - 1))


def _some_values(array: xr.Variable) -> np.ndarray:
    """The distinct values of the first, the middle and the last field."""
    leading = array.shape[:-2] if array.size else ()
    places = {tuple(int(share * (size - 1)) for size in leading) for share in (0, 0.5, 1)}
    values = np.unique([array[place].values if place else array.values for place in places])
    return values[np.isfinite(values)]


def _spans(limits: np.ndarray, stored: np.dtype) -> bool:
    """True for limits that leave out only a few numbers of a type with thousands."""
    if stored.kind == "f" or stored.itemsize == 1:
        return False
    span = np.iinfo(stored)
    return bool(limits[0] < span.min + _MOST_FLAGS and limits[1] > span.max - _MOST_FLAGS)


def _within(name: str, low: float, high: float, values: np.ndarray) -> np.ndarray:
    outside = (values < low) | (values > high)
    if outside.mean() > 0.01 and len(np.unique(values[outside])) > _MOST_FLAGS:
        message = (
            f"{name} has many different values outside its valid range, {low:g} to {high:g}. They "
            "are read as holes. If they are data, remove valid_range, valid_min and valid_max."
        )
        warnings.warn(DataWarning(message), stacklevel=2)
    return np.where(outside, np.nan, values)
