"""Fields of any rank as pictures: lines against time, planes upright, volumes as slices."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, PowerNorm

from phaedra_stack.evaluation.views import SHOWN_SIDE

CAPTIONS = {
    1: "Space runs across each picture, and time upwards.",
    3: "Each picture holds the three slices through the middle of the volume.",
}
_HOLES = "0.75"
# A field is signed if it reaches this share as far to one side of zero as to the other.
_SIGNED_SHARE = 0.2
# With this share of its points at zero and none below, a field is coloured like rain.
_DRY_SHARE = 0.1


def space_time(lines: list[np.ndarray]) -> np.ndarray:
    """The first line at the bottom."""
    return np.stack(lines[:: -(-len(lines) // SHOWN_SIDE)])[::-1]


def draw(axes: Any, picture: np.ndarray, stretched: bool, **colours: Any) -> Any:
    """Returns the image, for a colour bar. A single row is drawn as a curve, and has none."""
    if stretched and len(picture) == 1:
        axes.plot(picture[0])
        axes.set(xticks=[])
        return None
    axes.set(xticks=[], yticks=[])
    return axes.imshow(picture, aspect="auto" if stretched else "equal", **colours)


def value_colours(truth: np.ndarray) -> dict[str, Any]:
    """A diverging scale around zero for a signed field, and one from white for rain."""
    known = truth[np.isfinite(truth)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    if min(-low, high) > _SIGNED_SHARE * max(-low, high):
        return _diverging(known, "RdBu_r")
    if low == 0 < high and np.mean(known == 0) >= _DRY_SHARE:
        return _colours("GnBu", PowerNorm(0.5, 0, high))
    return _colours("viridis", Normalize(low, high))


def error_colours(errors: np.ndarray) -> dict[str, Any]:
    return _diverging(errors[np.isfinite(errors)], "PuOr_r")


def _diverging(values: np.ndarray, name: str) -> dict[str, Any]:
    sizes = abs(values) if values.size else np.zeros(1)
    reach = float(np.quantile(sizes, 0.999) or sizes.max() or 1)
    return _colours(name, Normalize(-reach, reach))


def _colours(name: str, norm: Normalize) -> dict[str, Any]:
    return {"cmap": colormaps[name].with_extremes(bad=_HOLES), "norm": norm}
