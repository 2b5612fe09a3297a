"""TIFF through tifffile, with GDAL's packing and the place on the map as CF states them."""

from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
import xarray as xr

from phaedra_data.core.projections import GRID_MAPPING, TRANSFORM, grid_mapping, map_axes
from phaedra_data.ingest.formats.images import IMAGE
from phaedra_data.ingest.formats.tree import (
    Tree,
    derived_variable,
    lazy_variable,
    left_out,
    optional_module,
    with_dims,
)

_AXES = {"Y": "y", "X": "x", "S": "band", "C": "channel", "T": "time", "Z": "z"}
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_PIXEL_IS_POINT, _USER_DEFINED = 2, 32767


def _load(path: Path) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        if file.pages.first.compression not in (1, 8, 32946):
            optional_module("imagecodecs", "geotiff")
        # A large image is decoded into a temporary file, and mapped.
        return file.asarray(out="memmap" if file.series[0].nbytes > 2**28 else None)


def read_tiff(path: Path) -> Tree:
    with tifffile.TiffFile(path) as file:
        series, geo, tags = file.series[0], file.geotiff_metadata or {}, file.pages.first.tags
        nodata, metadata = float(tags.valueof(_GDAL_NODATA, "nan")), tags.valueof(_GDAL_METADATA)
        image = lazy_variable(IMAGE, partial(_load, path), series, chunks=series.shape)
        image = with_dims(image, [_AXES.get(a, f"band_{a.lower()}") for a in series.axes])
        others = [i for i, s in enumerate(file.series) if i and not s.keyframe.is_reduced]
    # The tag is decimal text, and must be rounded as the pixels were.
    nodata = image.dtype.type(nodata) if image.dtype.kind == "f" else nodata
    dataset = xr.Dataset({IMAGE: _unpacked(image, nodata, _band_items(metadata))})
    for i in others:
        dataset[f"{IMAGE}_{i + 1}"] = left_out("it is a further image or mask; save it by itself")
    return {"": _placed(dataset, geo) if geo else dataset}


def _band_items(metadata: str | None) -> dict[str, dict[int, str]]:
    """For each role, such as "scale", its text in each band."""
    items: dict[str, dict[int, str]] = {}
    for item in ElementTree.fromstring(metadata).iter("Item") if metadata else ():
        if "role" in item.attrib and item.text:
            items.setdefault(item.attrib["role"], {})[int(item.get("sample", 0))] = item.text
    return items


def _unpacked(image: xr.Variable, nodata: float, items: dict[str, dict[int, str]]) -> xr.Variable:
    """Each band has its own scale and offset, which CF's attributes cannot say."""
    bands = range(image.sizes.get("band", 1))
    units = {items.get("unittype", {}).get(band) for band in bands}
    attrs: dict[str, Any] = {"units": units.pop()} if len(units) == 1 and any(units) else {}
    scale, offset = (
        np.array([float(items.get(role, {}).get(band, neutral)) for band in bands])
        for role, neutral in (("scale", 1), ("offset", 0))
    )
    if (scale == 1).all() and not offset.any():
        image.attrs = attrs if np.isnan(nodata) else attrs | {"_FillValue": nodata}
        return image
    read = partial(_read_unpacked, image, nodata, scale, offset)
    dtype = np.result_type(image.dtype, np.float32)
    return derived_variable(read, dict(image.sizes), dtype, attrs, like=image)


def _read_unpacked(
    image: xr.Variable, nodata: float, scale: Any, offset: Any, key: dict[str, slice]
) -> np.ndarray:
    stored, bands = image.isel(key).values, key.get("band", slice(None))
    shape = [-1 if dim == "band" else 1 for dim in image.dims]
    values = stored * scale[bands].reshape(shape) + offset[bands].reshape(shape)
    return np.where(stored == nodata, np.nan, values)


def _placed(dataset: xr.Dataset, geo: dict[str, Any]) -> xr.Dataset:
    code = int(geo.get("ProjectedCSTypeGeoKey", geo.get("GeographicTypeGeoKey", _USER_DEFINED)))
    if "ProjCoordTransGeoKey" in geo and "ProjectedCSTypeGeoKey" not in geo:
        code = _USER_DEFINED
    attrs = {} if code == _USER_DEFINED else grid_mapping(f"EPSG:{code}")
    if code != _USER_DEFINED:
        dataset = dataset.assign_attrs(crs=f"EPSG:{code}")
    # A projection without a known code keeps the file's own keys.
    attrs = attrs or {k: v for k, v in geo.items() if k.startswith(("Proj", "Geog", "GTCitation"))}
    if (transform := _transform(geo)) is not None:
        x, dx, x_by_row, y, y_by_column, dy = transform
        if x_by_row or y_by_column:
            attrs[TRANSFORM] = " ".join(map(repr, transform))
        else:
            columns, rows = (np.arange(dataset.sizes[dim]) + 0.5 for dim in "xy")
            dataset = dataset.assign_coords(map_axes(x + dx * columns, y + dy * rows, attrs))
    if attrs:
        dataset = dataset.assign_coords({GRID_MAPPING: ((), 0, attrs)})
        dataset.variables[IMAGE].attrs["grid_mapping"] = GRID_MAPPING
    return dataset


def _transform(geo: dict[str, Any]) -> list[float] | None:
    """In GDAL's order, from the outer corner of the first pixel."""
    if "ModelPixelScale" in geo and np.size(geo.get("ModelTiepoint", ())) == 6:
        (dx, dy, _), (i, j, _, x, y, _) = geo["ModelPixelScale"], np.ravel(geo["ModelTiepoint"])
        rows = np.array([[x - i * dx, dx, 0], [y + j * dy, 0, -dy]])
    elif "ModelTransformation" in geo:
        rows = np.array(geo["ModelTransformation"], float)[:2, [3, 0, 1]]
    else:
        return None
    if geo.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT:
        rows[:, 0] -= rows[:, 1:].sum(1) / 2
    return rows.ravel().tolist()
