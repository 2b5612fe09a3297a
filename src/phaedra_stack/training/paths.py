"""Decides what each source's linear path reads, and fits it before the first step of training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from phaedra_ar.fitting import FITTED_POINTS, Regression, fit_normals
from phaedra_ar.losses import Examples
from phaedra_ar.networks.linear import LinearPath, PathShape
from phaedra_data.core.grid import Grid
from phaedra_data.core.months import DAY
from phaedra_stack.conditioning.parameters import CLOCK, LEAD
from phaedra_stack.training.examples import StoreExamples

# Of the examples that the weights and the normals are fitted on.
_POINTS_READ, _POINTS_AVERAGED = 2**21, 2**23
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 8, 1024
_MOST_MODULATORS = 3
# Normals are used if they lower the held-out error by this factor.
_WORTH_NORMALS = 0.99


def fitting_batches(examples: StoreExamples, split: str = "train") -> list[Examples]:
    count = min(_MOST_EXAMPLES, max(_FEWEST_EXAMPLES, _POINTS_READ // examples.points))
    return list(examples.spread(count // (1 if split == "train" else 4), 1, split, augmented=True))


def fitted_path(examples: StoreExamples, conserved: Sequence[str]) -> LinearPath:
    """With normals where each point has a character of its own, as in weather."""
    batches, description = fitting_batches(examples), examples.data.store.description
    plain = _shape(examples, conserved)
    shapes = [
        plain,
        replace(plain, has_normals=True, reads_means=examples.context > 1, **_clock(examples)),
    ]
    if examples.held_out == "train":
        has_places = examples.data.trained.has_clock or description.grid.cell_areas() is not None
        return _fitted(shapes[has_places or not examples.task.reads_predicted], examples, batches)
    paths = [_fitted(shape, examples, batches) for shape in shapes]
    held_out = fitting_batches(examples, "validation")
    without, with_normals = (
        Regression(path, held_out, examples.layout, FITTED_POINTS // 2).errors() for path in paths
    )
    return paths[bool((with_normals / without.clamp(min=1e-9)).mean() < _WORTH_NORMALS)]


def plain_path(examples: StoreExamples) -> LinearPath:
    return _fitted(_shape(examples, ()), examples, fitting_batches(examples))


def _shape(examples: StoreExamples, conserved: Sequence[str]) -> PathShape:
    layout, data = examples.layout, examples.data
    names = [name for name in (LEAD, *data.trained.parameters) if name in layout.parameters]
    varying = [name for name in names if data.ranges[name].low < data.ranges[name].high]
    shape = PathShape(
        data.store.description.grid.size,
        len(layout.variables),
        len(layout.givens),
        examples.context,
        tuple(layout.parameters.index(name) for name in varying[:_MOST_MODULATORS]),
        conserved=tuple(i for i, name in enumerate(layout.predicted) if name in conserved),
        inpaints=examples.task.name == "fill",
    )
    return _with_edges(shape, layout.periodic) if examples.task.in_time else shape


def _with_edges(shape: PathShape, periodic: Sequence[bool]) -> PathShape:
    """Without their own stencils, walls draw the inner one into large weights that blow up."""
    roomy = [size >= 4 * shape.radius > 0 for size in shape.size]
    return replace(shape, edges=tuple(i for i, wraps in enumerate(periodic) if roomy[i] > wraps))


def _clock(examples: StoreExamples) -> dict[str, Any]:
    """The normals follow the time of day if the model is told it, and a day has several frames."""
    trained, names = examples.data.trained, [f"{CLOCK}time_of_day {p}" for p in ("sin", "cos")]
    if names[0] not in trained.layout.parameters or trained.takes_any_step:
        return {}
    places = tuple(map(trained.layout.parameters.index, names))
    return {"clock": places, "day_share": trained.time_step / DAY}


def _fitted(shape: PathShape, examples: StoreExamples, batches: list[Examples]) -> LinearPath:
    path = LinearPath(shape).to(batches[0]["context"].device)
    if shape.has_normals:
        count = max(_FEWEST_EXAMPLES, _POINTS_AVERAGED // examples.points)
        fit_normals(path, examples.unhidden().spread(count, augmented=True))
    if shape.conserved:
        path.areas.copy_(torch.from_numpy(cell_sizes(examples.data.store.description.grid)))
    Regression(path, batches, examples.layout).fit(examples.task.in_time)
    return path


def cell_sizes(grid: Grid) -> np.ndarray:
    """Relative ones: on the sphere, or between unevenly spaced coordinates."""
    if (areas := grid.cell_areas()) is not None:
        return np.broadcast_to(areas, grid.size).copy()
    widths = [
        abs(np.gradient(axis.values)) if axis.values and axis.stretch > 1.01 else np.ones(axis.size)
        for axis in grid.axes
    ]
    return np.prod(np.meshgrid(*(width / width.mean() for width in widths), indexing="ij"), axis=0)
