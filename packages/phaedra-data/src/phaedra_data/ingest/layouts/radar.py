"""Weather radar images in HDF5, which hold counts: the European ODIM model, and KNMI's own."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import natural_order
from phaedra_data.core.projections import GRID_MAPPING, grid_mapping, map_axes
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree, left_out, mapped, with_dims
from phaedra_data.ingest.layouts.shared import single

_RAIN_UNITS = {"RATE": "mm h-1", "ACRR": "mm"}
_REFLECTIVITY = re.compile(r"DBZ[HV]?|T[HV]")
# The lowest reflectivity that the usual one-byte packing holds.
_NO_ECHO = -32.0
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_FORMULA = re.compile(rf"GEO=({_NUMBER})\*PV(?:\+?({_NUMBER}))?")
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]


def _attrs(tree: Tree, *groups: str) -> dict[str, Any]:
    """Later groups override earlier ones."""
    found = (tree[group].attrs for group in groups if group in tree)
    return {key: single(value) for attrs in found for key, value in attrs.items()}


def _calibrated(gain: float, offset: float, flags: dict[float, float], counts: Any) -> np.ndarray:
    values = gain * counts.astype(float) + offset
    for flag, value in flags.items():
        values[counts == (counts.dtype.type(flag) if counts.dtype.kind == "f" else flag)] = value
    return values


def _image(array: xr.Variable, dims: tuple[str, str], seen: xr.Dataset) -> xr.Variable:
    """An image of another size than those seen gets axes of its own."""
    fits = all(seen.sizes.get(d, size) == size for d, size in zip(dims, array.shape, strict=True))
    axes = dims if fits else [f"{d}_{size}" for d, size in zip(dims, array.shape, strict=True)]
    return with_dims(array, axes)


def odim(tree: Tree) -> Contents | None:
    paths = [p for p in tree if re.fullmatch(r"dataset\d+/data\d+", p) and "data" in tree[p]]
    whats = {
        path: _attrs(tree, "what", f"{path.partition('/')[0]}/what", f"{path}/what")
        for path in sorted(paths, key=natural_order)
    }
    if not any({"gain", "quantity"} & set(what) for what in whats.values()):
        return None
    top, where = _attrs(tree, "what"), _attrs(tree, "where")
    dims = ("azimuth", "range") if top.get("object") in ("PVOL", "SCAN") else ("y", "x")
    uses, dataset = (
        Counter(w.get("quantity") for w in whats.values()),
        xr.Dataset(attrs=top | where),
    )
    for path, what in whats.items():
        quantity, counts = str(what.get("quantity", "data")), tree[path].variables["data"]
        gain, offset = float(what.get("gain", 1)), float(what.get("offset", 0))
        flags = {what["undetect"]: _undetected(what, counts.dtype)} if "undetect" in what else {}
        flags |= {what["nodata"]: np.nan} if "nodata" in what else {}
        field = mapped(_image(counts, dims, dataset), partial(_calibrated, gain, offset, flags))
        units = "dBZ" if _REFLECTIVITY.fullmatch(quantity) else _RAIN_UNITS.get(quantity)
        field.attrs = {"units": units} if units else {}
        field.attrs |= {"valid_min": 0} if quantity in _RAIN_UNITS else {}
        dataset[quantity if uses[quantity] == 1 else f"{path}/{quantity}"] = field
    for path in (path for path in tree if re.search(r"quality\d+$", path)):
        dataset[path] = left_out("it rates the quality of a field")
    with suppress(KeyError, ValueError):
        moment = datetime.strptime(f"{top['date']}{top['time']}", "%Y%m%d%H%M%S")
        dataset = dataset.assign_coords(time=np.datetime64(moment, "s"))
    dataset.attrs = {k: v for k, v in dataset.attrs.items() if k not in ("date", "time")}
    if dims[0] == "y":
        # The grid may be stated for the file, for its first dataset or for that one's field.
        first = next(iter(whats))
        own = _attrs(tree, "where", f"{first.partition('/')[0]}/where", f"{first}/where")
        dataset = _placed(dataset, own)
    return Contents("", dataset, layout="ODIM")


def _undetected(what: dict[str, Any], stored: np.dtype) -> float:
    """Where the radar looked and saw nothing there is no rain, and no velocity to tell."""
    quantity = str(what.get("quantity"))
    if not _REFLECTIVITY.fullmatch(quantity):
        return 0.0 if quantity in _RAIN_UNITS else np.nan
    lowest = float(what.get("offset", 0)) if stored.kind == "u" else _NO_ECHO
    return lowest if what["undetect"] == 0 and stored.kind == "u" else min(lowest, _NO_ECHO)


def _placed(dataset: xr.Dataset, where: dict[str, Any]) -> xr.Dataset:
    if "projdef" not in where or not (mapping := grid_mapping(where["projdef"])):
        return dataset
    for array in (array for array in dataset.data_vars.variables.values() if array.ndim):
        array.attrs["grid_mapping"] = GRID_MAPPING
    dataset = dataset.assign_coords({GRID_MAPPING: ((), 0, mapping)})
    if {"UL_lon", "UL_lat", "xscale", "yscale"} <= set(where) and "projected_crs_name" in mapping:
        import pyproj

        left, top = pyproj.Proj(where["projdef"])(where["UL_lon"], where["UL_lat"])
        x, y = (where[f"{dim}scale"] * (np.arange(dataset.sizes[dim]) + 0.5) for dim in "xy")
        dataset = dataset.assign_coords(map_axes(left + x, top - y, mapping))
    return dataset


def knmi(tree: Tree) -> Contents | None:
    images = [p for p in tree if re.fullmatch(r"image\d+", p) and "image_data" in tree[p]]
    if not any(f"{path}/calibration" in tree for path in images):
        return None
    dataset = xr.Dataset(attrs=_attrs(tree, "geographic", "geographic/map_projection"))
    for path in images:
        stated = _attrs(tree, path, f"{path}/calibration")
        formula = "".join(str(stated.get("calibration_formulas", "GEO=1*PV")).split())
        if not (match := _FORMULA.fullmatch(formula)):
            raise DataError(
                f"Its calibration formula {formula} is not linear. Apply it, and save the values "
                "as NetCDF."
            )
        keys = ("calibration_missing_data", "calibration_out_of_image")
        holes = {stated[key]: np.nan for key in keys if key in stated}
        counts = _image(tree[path].variables["image_data"], ("y", "x"), dataset)
        field = mapped(counts, partial(_calibrated, float(match[1]), float(match[2] or 0), holes))
        meaning = stated.get("image_geo_parameter")
        field.attrs = {"long_name": meaning} if meaning else {}
        dataset[f"{path}/image_data"] = field
    ended = str(_attrs(tree, "overview").get("product_datetime_end")).upper()
    if match := re.match(rf"(\d\d)-({'|'.join(_MONTHS)})-(\d{{4}});([\d:]{{8}})", ended):
        day, month, year, clock = match.groups()
        moment = np.datetime64(f"{year}-{_MONTHS.index(month) + 1:02}-{day}T{clock}")
        dataset = dataset.assign_coords(time=moment)
    return Contents("", dataset, layout="KNMI radar")
