"""GeoTIFF through tifffile, and PNG and JPEG through Pillow. The variable is called `image`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr

from phaedra_data.ingest.formats.tree import (
    Tree,
    lazy_variable,
    optional_module,
    template,
    with_dims,
)

IMAGE = "image"
_TIFF_AXES = {"Y": "y", "X": "x", "S": "band", "C": "channel", "T": "time", "Z": "z"}
_GDAL_NODATA = 42113
_PIXEL_IS_POINT = 2


def _load_tiff(path: Path) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        if file.pages.first.compression not in (1, 8, 32946):
            optional_module("imagecodecs", "geotiff")
        # A large image is decoded into a temporary file, and mapped.
        return file.asarray(out="memmap" if file.series[0].nbytes > 2**28 else None)


def read_tiff(path: Path) -> Tree:
    with tifffile.TiffFile(path) as file:
        series, geo = file.series[0], file.geotiff_metadata or {}
        nodata = float(file.pages.first.tags.valueof(_GDAL_NODATA, "nan"))
        # The tag is decimal text, and must be rounded as the pixels were.
        attrs = {"_FillValue": series.dtype.type(nodata) if series.dtype.kind == "f" else nodata}
        attrs = {} if np.isnan(nodata) else attrs
        image = lazy_variable(IMAGE, partial(_load_tiff, path), series, attrs, series.shape)
        dims = [_TIFF_AXES.get(axis, f"band_{axis.lower()}") for axis in series.axes]
    dataset = xr.Dataset({IMAGE: with_dims(image, dims)})
    for key in ("ProjectedCSTypeGeoKey", "GeographicTypeGeoKey"):
        if key in geo:
            dataset.attrs.setdefault("crs", f"EPSG:{int(geo[key])}")
    return {"": dataset.assign_coords(_map_coordinates(geo, dataset.sizes))}


def _map_coordinates(geo: dict[str, Any], sizes: Any) -> dict[str, np.ndarray]:
    """The pixel centres, where the image is not rotated."""
    if "ModelPixelScale" in geo and np.size(geo.get("ModelTiepoint", ())) == 6:
        (dx, dy, _), (i, j, _, x, y, _) = geo["ModelPixelScale"], np.ravel(geo["ModelTiepoint"])
        placement = {"x": (x - i * dx, dx), "y": (y + j * dy, -dy)}
    elif (m := geo.get("ModelTransformation")) and not (m[0][1] or m[1][0]):
        placement = {"x": (m[0][3], m[0][0]), "y": (m[1][3], m[1][1])}
    else:
        return {}
    centre = 0.0 if geo.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT else 0.5
    return {
        d: start + step * (np.arange(sizes[d]) + centre) for d, (start, step) in placement.items()
    }


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, str]]:
    """The picture, and the mode to read it in. This package's own size limit applies."""
    from PIL import Image

    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as picture:
            yield (
                picture,
                {"P": "RGB", "PA": "RGB", "RGBA": "RGB", "CMYK": "RGB", "LA": "L"}.get(
                    picture.mode, picture.mode
                ),
            )
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _load_picture(path: Path) -> np.ndarray:
    with _opened(path) as (picture, mode):
        values = np.array(picture.convert(mode), np.float32)
        if picture.has_transparency_data:
            values[np.array(picture.convert("RGBA").getchannel("A")) == 0] = np.nan
        return values


def read_picture(path: Path) -> Tree:
    """Fully transparent pixels are holes."""
    with _opened(path) as (picture, mode):
        like = template((picture.height, picture.width, *[3][: mode == "RGB"]), np.float32)
    image = lazy_variable(IMAGE, partial(_load_picture, path), like, chunks=like.shape)
    coords = {"band": ["red", "green", "blue"]} if mode == "RGB" else {}
    return {"": xr.Dataset({IMAGE: with_dims(image, ["y", "x", "band"][: like.ndim])}, coords)}
