"""A source on a larger or smaller domain with the same spacing."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from phaedra_data import DataWarning
from phaedra_data.core.grid import Axis, Grid
from phaedra_stack.errors import UsageError
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.surrogate.steps import drafts

# In points. Below this, a stencil would reach across the whole domain.
SMALLEST_SIDE = 8
# The widest spacing over the narrowest, up to which an axis counts as even.
_EVEN = 1.01


def check_portable(model: Any, source: TrainedSource, size: Sequence[int]) -> None:
    """Refuses another domain if the model depends on its place."""
    grid, number = source.description.grid, source.layout.source
    if not drafts(model):
        reason = "reads ids"
    elif grid.cell_areas() is not None:
        reason = "was trained on a part of the globe, whose cells have their own sizes"
    elif any(axis.stretch > _EVEN for axis in grid.axes):
        reason = "was trained on unevenly spaced points"
    elif number is not None and model.config.linear_paths[number]["has_normals"]:
        reason = "knows the mean of each point of its training data"
    elif any(n < min(SMALLEST_SIDE, own) for n, own in zip(size, grid.size, strict=True)):
        reason = f"needs {SMALLEST_SIDE} points a side"
    else:
        return
    raise UsageError(
        f"The model {reason}, so it cannot take a domain of {'x'.join(map(str, size))} points in "
        f"place of its own, {grid}. Give it that grid, or train a model on this one."
    )


def resized(trained: TrainedModel, source: TrainedSource, given: Grid) -> TrainedSource:
    """The source on the `given` grid, if that has another size and the same spacing."""
    grid = source.description.grid
    if given.rank != grid.rank:
        return source
    pairs = list(zip(grid.axes, (given.axes[i] for i in grid.counterparts(given)), strict=True))
    size = tuple(theirs.size for _, theirs in pairs)
    if size == grid.size or not all(_same_spacing(*pair) for pair in pairs):
        return source
    check_portable(trained.model, source, size)
    description = replace(
        source.description,
        grid=Grid(tuple(_like(*pair) for pair in pairs)),
        coordinates=source.description.coordinates.drop_dims(grid.dims, errors="ignore"),
    )
    if not all(axis.values for axis in grid.axes):
        message = (
            f"The input has {given}, and the model was trained on {grid}. Without coordinates, "
            "that is taken for another domain with the same spacing, and not another resolution."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    layout = replace(source.layout, grid=trained.tokenizer.token_grid(size))
    return replace(source, description=description, layout=layout)


def _spacing(axis: Axis) -> float:
    return (axis.values[-1] - axis.values[0]) / max(axis.size - 1, 1) if axis.values else 0.0


def _same_spacing(ours: Axis, theirs: Axis) -> bool:
    steps = abs(_spacing(ours)), abs(_spacing(theirs))
    return math.isclose(*steps, rel_tol=1e-3) and theirs.stretch <= _EVEN


def _like(ours: Axis, theirs: Axis) -> Axis:
    """Has their points, in our direction."""
    step = -1 if _spacing(ours) * _spacing(theirs) < 0 else 1
    return replace(ours, size=theirs.size, values=theirs.values and theirs.values[::step])
