"""Fields of any rank as pictures: lines against time, planes upright, volumes as slices."""

from typing import Any

import numpy as np

from phaedra_data.core.grid import Grid

# A picture shows no more points a side than this.
SHOWN_SIDE = 1024
CAPTIONS = {
    1: "Space runs across each picture, and time upwards.",
    3: "Each picture holds the three slices through the middle of the volume.",
}


def flattened(field: np.ndarray, grid: Grid) -> np.ndarray:
    """What is shown of a field or of its tokens: a line, or a plane with its top row first."""
    step = -(-max(field.shape) // SHOWN_SIDE)
    field = field[(slice(None, None, step),) * field.ndim]
    if grid.rank == 1:
        return field.flatten()
    if field.ndim == 3:
        return _middle_slices(field)
    return (field.T[::-1] if grid.axes[0].direction == "x" else field).copy()


def _middle_slices(volume: np.ndarray) -> np.ndarray:
    """Unfolded like a box, so that neighbouring slices share an axis."""
    (depth, height, width), gap = volume.shape, max(1, max(volume.shape) // 32)
    sheet = np.full((height + gap + depth, width + gap + depth), np.nan)
    sheet[:height, :width] = volume[depth // 2]
    sheet[:height, -depth:] = volume[:, :, width // 2].T
    sheet[-depth:, :width] = volume[:, height // 2]
    return sheet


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
    known = truth[np.isfinite(truth)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    return {"vmin": low, "vmax": high, "cmap": "viridis"}


def error_colours(errors: np.ndarray) -> dict[str, Any]:
    reach = np.quantile(np.nan_to_num(abs(errors)), 0.999) or 1
    return {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}
