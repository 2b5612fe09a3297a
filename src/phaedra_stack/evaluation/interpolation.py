"""The baselines of a fill: what one would put in the holes without a model."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy import ndimage
from scipy.interpolate import griddata
from scipy.spatial import QhullError

# Triangulating more points than this takes longer than the model does, by far.
MAX_CUBIC_POINTS = 2**18
# In points: how far a periodic axis is continued, and how far from a hole known points matter.
_WRAPPED, _RIM = 16, 3


def interpolations(field: np.ndarray, periodic: Sequence[bool]) -> dict[str, np.ndarray]:
    """The field with its NaN filled by the `nearest` known point, and on lines and planes `cubic`.

    The cubic is scipy's, with the nearest point where that would have to extrapolate.
    """
    margins = [
        min(_WRAPPED, size) * wraps for size, wraps in zip(field.shape, periodic, strict=True)
    ]
    wide = np.pad(field, [(margin, margin) for margin in margins], "wrap")
    holes = np.isnan(wide)
    places = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    filled = {"nearest": wide[tuple(places)]}
    if field.ndim < 3 and field.size <= MAX_CUBIC_POINTS:
        rim = ndimage.binary_dilation(holes, iterations=_RIM) & ~holes
        filled["cubic"] = cubic = filled["nearest"].copy()
        # Too few known points, or all in one row, leave the nearest.
        with suppress(QhullError, ValueError):
            values = griddata(np.nonzero(rim), wide[rim], np.nonzero(holes), "cubic")
            cubic[holes] = np.where(np.isnan(values), cubic[holes], values)
    inner = tuple(slice(m, m + size) for m, size in zip(margins, field.shape, strict=True))
    return {method: values[inner] for method, values in filled.items()}
