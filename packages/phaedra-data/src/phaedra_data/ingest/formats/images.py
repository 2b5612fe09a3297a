"""PNG and JPEG through Pillow. The variable is called `image`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.ingest.formats.tree import (
    Tree,
    lazy_variable,
    template,
    with_dims,
)

IMAGE = "image"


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
