"""Decides what each source's prior reads, and fits it before the first step of training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from phaedra_ar.batch import Batch
from phaedra_ar.prior.fitting import FITTED_POINTS, Regression, fit_climatology
from phaedra_ar.prior.stencil import LinearPrior, PriorShape
from phaedra_data.core.grid import Grid
from phaedra_data.core.months import DAY
from phaedra_stack.conditioning.parameters import CLOCK, LEAD
from phaedra_stack.training.data.examples import StoreExamples

# Of the examples that the weights and the climatology are fitted on.
_POINTS_READ, _POINTS_AVERAGED = 2**21, 2**23
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 8, 1024
_MOST_MODULATORS = 3
# A climatology ties a model to its grid, so it has to lower the held-out error by this factor.
_WORTH_CLIMATOLOGY = 0.99


def fitting_batches(examples: StoreExamples, split: str = "train") -> list[Batch]:
    """Whole frames from all over a split."""
    count = min(_MOST_EXAMPLES, _examples_for(examples, _POINTS_READ))
    count //= 1 if split == "train" else 4
    return list(examples.uncropped().spread(count, 1, split, augmented=True))


def _examples_for(examples: StoreExamples, points: int) -> int:
    """Very large frames have points enough, so no more are read than stay in the cache."""
    fewest = min(_FEWEST_EXAMPLES, examples.frames.capacity // (4 * (examples.context + 1)))
    return max(1, fewest, points // examples.uncropped().points)


def fitted_prior(examples: StoreExamples, conserved: Sequence[str] = ()) -> LinearPrior:
    """Has a climatology where each point has a character of its own, as in weather."""
    batches, description = fitting_batches(examples), examples.data.store.description
    plain = _shape(examples, conserved)
    local = replace(plain, has_normals=True, reads_means=examples.context > 1, **_clock(examples))
    if _examples_for(examples, _POINTS_AVERAGED) < _FEWEST_EXAMPLES:
        return _fitted(plain, examples, batches)
    if examples.held_out == "train":
        has_places = examples.data.trained.has_clock or description.grid.cell_areas() is not None
        is_local = has_places or not examples.task.reads_predicted
        return _fitted(local if is_local else plain, examples, batches)
    priors = [_fitted(shape, examples, batches) for shape in (plain, local)]
    held_out = fitting_batches(examples, "validation")
    without, with_it = (Regression(one, held_out, FITTED_POINTS // 2).errors() for one in priors)
    return priors[bool((with_it / without.clamp(min=1e-9)).mean() < _WORTH_CLIMATOLOGY)]


def plain_prior(examples: StoreExamples) -> LinearPrior:
    return _fitted(_shape(examples, ()), examples, fitting_batches(examples))


def _shape(examples: StoreExamples, conserved: Sequence[str]) -> PriorShape:
    layout, trained = examples.layout, examples.data.trained
    names = [name for name in (LEAD, *sorted(trained.parameters)) if name in layout.parameters]
    varying = [name for name in names if trained.ranges[name].low < trained.ranges[name].high]
    shape = PriorShape(
        trained.description.grid.size,
        len(layout.variables),
        len(layout.givens),
        examples.context,
        tuple(layout.parameters.index(name) for name in varying[:_MOST_MODULATORS]),
        conserved=tuple(i for i, name in enumerate(layout.predicted) if name in conserved),
        inpaints=examples.task.name == "fill",
    )
    return _with_edges(shape, layout.periodic) if examples.task.in_time else shape


def _with_edges(shape: PriorShape, periodic: Sequence[bool]) -> PriorShape:
    """Without their own stencils, walls draw the inner one into large weights that blow up."""
    roomy = [size >= 4 * shape.radius > 0 for size in shape.size]
    return replace(shape, edges=tuple(i for i, wraps in enumerate(periodic) if roomy[i] > wraps))


def _clock(examples: StoreExamples) -> dict[str, Any]:
    """The climatology follows the time of day if the model is told it, and its steps are even."""
    trained, names = examples.data.trained, [f"{CLOCK}time_of_day {p}" for p in ("sin", "cos")]
    if names[0] not in trained.layout.parameters or trained.takes_any_step:
        return {}
    places = tuple(map(trained.layout.parameters.index, names))
    return {"clock": places, "day_share": trained.time_step / DAY}


def _fitted(shape: PriorShape, examples: StoreExamples, batches: list[Batch]) -> LinearPrior:
    prior = LinearPrior(shape).to(batches[0].context.device)
    if shape.has_normals:
        count = _examples_for(examples, _POINTS_AVERAGED)
        fit_climatology(prior, examples.unhidden().uncropped().spread(count, augmented=True))
    if shape.conserved:
        prior.areas.copy_(torch.from_numpy(cell_sizes(examples.data.store.description.grid)))
    Regression(prior, batches).fit(examples.task.in_time)
    return prior


def cell_sizes(grid: Grid) -> np.ndarray:
    """Relative ones: on the sphere, or between unevenly spaced coordinates."""
    if (areas := grid.cell_areas()) is not None:
        return np.broadcast_to(areas, grid.size).copy()
    widths = [
        abs(np.gradient(axis.values)) if axis.values and axis.stretch > 1.01 else np.ones(axis.size)
        for axis in grid.axes
    ]
    return np.prod(np.meshgrid(*(width / width.mean() for width in widths), indexing="ij"), axis=0)
