"""Classical codecs, each searched field by field to the best quality that fits a number of bytes.

Each takes a standardised float32 field and the budget, and returns the decoded field and the
CPU seconds of one round trip at the chosen setting, without the search.
"""

import io
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import hdf5plugin
import imagecodecs
import numpy as np
from PIL import Image
from pysz import sz, szConfig, szErrorBoundMode
from scipy import ndimage

Result = tuple[np.ndarray, float]
SEARCH_STEPS = 12


def _searched(
    encode: Callable[[float], Any],
    decode: Callable[[Any], np.ndarray],
    fine: float,
    coarse: float,
    budget: int,
) -> Result:
    """Bisects a setting on a log scale. A codec that cannot fit gets its coarsest, over budget."""
    for _ in range(SEARCH_STEPS):
        middle = (fine * coarse) ** 0.5
        fine, coarse = (fine, middle) if len(encode(middle)) <= budget else (middle, coarse)
    started = time.process_time()
    return decode(encode(coarse)), time.process_time() - started


def jpeg2000(field: np.ndarray, budget: int) -> Result:
    """OpenJPEG's irreversible wavelet on 16 bits, as a bare codestream. The range is free."""
    low, step = field.min(), (np.ptp(field) or 1) / 65535
    picture = Image.fromarray(((field - low) / step).round().astype("uint16"))

    def encode(ratio: float) -> bytes:
        buffer = io.BytesIO()
        picture.save(
            buffer, "JPEG2000", quality_layers=[ratio], irreversible=True, no_jp2=True, comment=" "
        )
        return buffer.getvalue()

    def decode(data: bytes) -> np.ndarray:
        return np.array(Image.open(io.BytesIO(data))) * step + low

    nominal = 2 * field.size / budget
    return _searched(encode, decode, nominal / 2, nominal * 2, budget)


def sz3_bytes(field: np.ndarray, tolerance: float) -> np.ndarray:
    settings = szConfig()
    settings.errorBoundMode, settings.absErrorBound = szErrorBoundMode.ABS, tolerance
    return sz.compress(field, settings)[0]


def zfp_bytes(field: np.ndarray, tolerance: float) -> bytes:
    return bytes(imagecodecs.zfp_encode(field, tolerance, mode=imagecodecs.ZFP.MODE.FIXED_ACCURACY))


def sz3(field: np.ndarray, budget: int) -> Result:
    def decode(data: np.ndarray) -> np.ndarray:
        return sz.decompress(data, np.float32, field.shape)[0]

    return _searched(partial(sz3_bytes, field), decode, 1e-6, 30, budget)


def zfp(field: np.ndarray, budget: int) -> Result:
    return _searched(partial(zfp_bytes, field), imagecodecs.zfp_decode, 1e-6, 300, budget)


def sperr(field: np.ndarray, budget: int) -> Result:
    """At its fixed rate, as one chunk of an HDF5 file. Only the chunk's own bytes count."""

    def encode(points_a_bit: float) -> bytes:
        with h5py.File(buffer := io.BytesIO(), "w") as file:
            # Without `swap` the filter reads a field that is not square with its sides exchanged.
            options = hdf5plugin.Sperr(rate=1 / points_a_bit, swap=True)
            file.create_dataset("field", data=field, chunks=field.shape, **options)
        files.append(buffer)
        with h5py.File(buffer) as file:
            return file["field"].id.read_direct_chunk((0,) * field.ndim)[1]

    def decode(_: bytes) -> np.ndarray:
        with h5py.File(files[-1]) as file:
            return file["field"][()]

    files, nominal = [], field.size / 8 / budget
    return _searched(encode, decode, 0.98 * nominal, 2 * nominal, budget)


def without_holes(field: np.ndarray) -> np.ndarray:
    """Filled smoothly, so that the peers spend little on points that are not scored."""
    holes = np.isnan(field)
    if not holes.any():
        return field
    filled = field[
        tuple(ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True))
    ]
    for _ in range(30):
        filled = np.where(holes, ndimage.gaussian_filter(filled, 1.0), field)
    return filled


PEERS = {"JPEG 2000": jpeg2000, "SPERR": sperr, "SZ3": sz3, "ZFP": zfp}
