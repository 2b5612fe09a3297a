"""Decides what each source's prior reads, and fits it before the first step of training."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from phaedra_ar.batch import Batch
from phaedra_ar.grid.padding import per_channel
from phaedra_ar.prior.fitting import FITTED_POINTS, REACTION_POINTS, Regression
from phaedra_ar.prior.stencil import LinearPrior, PriorShape
from phaedra_data.core.grid import Grid
from phaedra_stack.conditioning.parameters import LEAD
from phaedra_stack.training.data.examples import FEWEST_EXAMPLES, StoreExamples
from phaedra_stack.training.surrogate.climatology import (
    POINTS_AVERAGED,
    is_series,
    set_climatology,
    time_terms,
)
from phaedra_stack.training.surrogate.poles import poles_of

# Of the examples that the weights are fitted on.
_POINTS_READ, _MOST_EXAMPLES = 2**21, 1024
_MOST_MODULATORS = 3
# A climatology ties a model to its grid, so it has to lower the held-out error by this factor.
_WORTH_CLIMATOLOGY = 0.99
# A reaction term makes a step slower.
_WORTH_REACTION = 0.8
# Fields move if following their flow leaves less than this share of their change.
_MOVING = 0.8
# In points. A narrower grid has no room for the windows of an optical flow.
_NARROWEST_MOVED = 32
# A reaction is fitted with noise of this share of the stencil's error, to damp short waves.
_REACTION_NOISE = 0.3


def fitting_batches(
    examples: StoreExamples, split: str = "train", starts: bool = False
) -> list[Batch]:
    """Whole frames from all over a split. `starts` adds more of the runs' violent first steps."""
    count = min(_MOST_EXAMPLES, examples.count_for(_POINTS_READ))
    count //= 1 if split == "train" else 4
    return list(examples.uncropped().spread(count, 1, split, augmented=True, starts=starts))


def fitted_prior(examples: StoreExamples, conserved: Sequence[str] = ()) -> LinearPrior:
    """Follows the fields' motion, or has a reaction term, where that lowers the held-out error."""
    batches, plain = fitting_batches(examples), _shape(examples, conserved)
    linear = _linear_prior(plain, examples, batches)
    if not examples.task.in_time or linear.shape.follows_time or linear.shape.poles:
        return linear
    if plain.context > 1 and len(plain.size) == 2 and min(examples.size) >= _NARROWEST_MOVED:
        still = _fitted(plain, examples, batches) if linear.shape.has_normals else linear
        moving = _fitted(replace(plain, moves=True), examples, batches)
        moves = (moving.change_scale / still.change_scale)[plain.givens :].mean() < _MOVING
        if moves and _better(still, moving, examples, 1.0) is moving:
            return moving
    if plain.reverts or examples.held_out == "train":
        return linear
    reacting = _reacting_prior(plain, examples, batches, _REACTION_NOISE * linear.scale)
    return _better(linear, reacting, examples, _WORTH_REACTION) if reacting else linear


def _reacting_prior(
    plain: PriorShape, examples: StoreExamples, batches: list[Batch], noise: torch.Tensor
) -> LinearPrior | None:
    """The reaction is fitted on many runs' first steps too, where it is most violent."""
    count = examples.count_for(_POINTS_READ if examples.streams else POINTS_AVERAGED)
    early = examples.uncropped().spread(min(count, _MOST_EXAMPLES), augmented=True, starts=True)
    unfitted = LinearPrior(plain).to(noise.device)
    sample = Regression(unfitted, _with_noise(early, noise), REACTION_POINTS, violent=True)
    if not (layers := sample.reaction_layers()):
        return None
    return _fitted(replace(plain, reacts=True), examples, _with_noise(batches, noise), layers)


def _with_noise(batches: Iterable[Batch], sizes: torch.Tensor) -> list[Batch]:
    """Adds white noise of these `sizes` to the predicted channels of every other context."""
    generator, noisy = torch.Generator().manual_seed(0), []
    for number, batch in enumerate(batches):
        context = batch.context.clone()
        part = context[number % 2 :: 2, :, len(batch.layout.givens) :]
        noise = torch.randn(part.shape, generator=generator).to(part)
        part += per_channel(sizes, batch.layout.rank) * noise
        noisy.append(replace(batch, context=context))
    return noisy


def _better(
    simple: LinearPrior, rich: LinearPrior, examples: StoreExamples, worthwhile: float
) -> LinearPrior:
    held_out = fitting_batches(examples, examples.held_out)
    without, with_it = (
        Regression(x, held_out, FITTED_POINTS // 2).errors() for x in (simple, rich)
    )
    return rich if (with_it / without.clamp(min=1e-9)).mean() < worthwhile else simple


def _linear_prior(plain: PriorShape, examples: StoreExamples, batches: list[Batch]) -> LinearPrior:
    """Has a climatology where each point has a character of its own, as in weather."""
    description = examples.data.store.description
    local = replace(
        plain, has_normals=True, reads_means=examples.context > 1, **time_terms(examples)
    )
    if poles := poles_of(examples, batches):
        local = replace(local, poles=asdict(poles), edges=())
    if local.forcings or local.poles:
        return _fitted(local, examples, batches)
    if examples.count_for(POINTS_AVERAGED) < FEWEST_EXAMPLES:
        return _fitted(plain, examples, batches)
    if examples.held_out == "train" or local.follows_time:
        has_places = examples.data.trained.has_clock or description.grid.cell_areas() is not None
        is_local = has_places or not examples.task.reads_predicted
        return _fitted(local if is_local else plain, examples, batches)
    without, with_it = (_fitted(shape, examples, batches) for shape in (plain, local))
    return _better(without, with_it, examples, _WORTH_CLIMATOLOGY)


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
        reverts=is_series(examples.data.store) and examples.task.in_time,
    )
    return _with_edges(shape, layout.periodic) if examples.task.in_time else shape


def _with_edges(shape: PriorShape, periodic: Sequence[bool]) -> PriorShape:
    """Without their own stencils, walls draw the inner one into large weights that blow up."""
    roomy = [size >= 4 * shape.radius > 0 for size in shape.size]
    return replace(shape, edges=tuple(i for i, wraps in enumerate(periodic) if roomy[i] > wraps))


def _fitted(
    shape: PriorShape,
    examples: StoreExamples,
    batches: list[Batch],
    reaction: Sequence[torch.Tensor] = (),
) -> LinearPrior:
    prior = LinearPrior(shape).to(batches[0].context.device)
    for layer, weights in zip(
        prior.reaction.buffers() if prior.reaction else (), reaction, strict=True
    ):
        layer.copy_(weights)
    if shape.has_normals:
        set_climatology(prior, examples, ["train"])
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
