"""Finds what a source's steps enforce: what the user declared, and what the data obey exactly."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from phaedra_ar.grid.holes import has_holes
from phaedra_data.core.boundaries import Basis, wraps_around
from phaedra_data.core.names import listing, require
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.dry import dry_thresholds
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.surrogate.plan import Plan
from phaedra_stack.training.surrogate.prior import cell_sizes, fitting_batches
from phaedra_stack.training.surrogate.validation import held_out_drafts

# A mean counts as conserved if whole runs move it by no more than this many times what single
# steps do, so that the moves are the tokens' noise, and these are under the second number in size.
_NO_ACCUMULATION, _NEGLIGIBLE = 1.5, 2e-3
_CHECKED_RUNS, _FEWEST_STEPS = 16, 8
_START_POINTS = 2**18


def surveyed(examples: StoreExamples) -> TrainedSource:
    """Adds to a source its extremes, its holes, and zero as the limit of fields such as rain."""
    trained, batches = examples.data.trained, fitting_batches(examples.unhidden(), starts=True)
    values = torch.cat([batch.truth.movedim(2, 0).flatten(1) for batch in batches], 1)
    names = trained.layout.predicted
    if empty := [name for name, row in zip(names, values, strict=True) if row.isnan().all()]:
        raise UsageError(
            f"{listing(empty)} has no value in the training frames of {examples.data.store.path}, "
            "so nothing can be learnt of it. Encode the other variables alone, with $variables.",
            variables=...,
        )
    ends = [values.nan_to_num(math.inf).amin(1), values.nan_to_num(-math.inf).amax(1)]
    thresholds = zip(names, dry_thresholds(examples.data.store.manifest, names), strict=True)
    trained = trained.within({name: (0.0, math.inf) for name, dry in thresholds if dry is not None})
    return replace(
        trained,
        description=replace(trained.description, boundaries=_boundaries(examples)),
        extremes=torch.stack(ends, 1).tolist(),
        has_holes=any(batch.has_holes for batch in batches),
    )


def _boundaries(examples: StoreExamples) -> dict[str, Basis]:
    """A start is set by hand and need not obey the boundary, so it may be no ground to refuse."""
    description, runs = examples.data.trained.description, examples.windows(1).runs
    bases, count = dict(description.boundaries), _START_POINTS // examples.uncropped().points
    starts = [run._replace(stop=1) for run in runs if run.start == 0][: max(1, count)]
    if not (starts and examples.task.in_time):
        return bases
    fields = examples.frames.runs(starts)[0][:, 0, examples.data.trained.predicted].cpu().numpy()
    for number, axis in enumerate(description.grid.axes, -description.grid.rank):
        is_known = bases.get(axis.name) in ("option", "file", "data")
        if is_known and wraps_around(fields.swapaxes(0, 1), number) == (not axis.periodic):
            bases[axis.name] = "after the start"
    return bases


def declared_conserved(plan: Plan) -> list[str]:
    if plan.conserve and not plan.request.task.in_time:
        raise UsageError("Only a forecast has means to hold. Leave out $conserve.", conserve=...)
    channels = [c for data in plan.data for c in data.trained.channels[data.trained.predicted]]
    known = dict.fromkeys(name for c in channels for name in (c.variable, c.name))
    asked = {require(name, known, "predicted variable") for name in plan.conserve}
    return [channel.name for channel in channels if asked & {channel.name, channel.variable}]


def observed_conserved(examples: StoreExamples) -> Sequence[str]:
    """The channels whose means the training runs keep, as exactly as their tokens can show."""
    runs = [run for run in examples.windows(1).runs if run.stop - run.start > _FEWEST_STEPS]
    if not (runs and examples.task.in_time) or examples.crops or examples.layout.givens:
        return ()
    sizes, moves = torch.from_numpy(cell_sizes(examples.data.store.description.grid)), []
    for run in runs[:: math.ceil(len(runs) / _CHECKED_RUNS)]:
        middle = (run.start + run.stop) // 2
        places = (run.start, run.start + 1, middle, middle + 1, run.stop - 1)
        frames = examples.frames.runs([run._replace(start=i, stop=i + 1) for i in places])[0]
        if has_holes(frames):
            return ()
        means = (frames[:, 0].cpu() * sizes).flatten(2).mean(2) / sizes.mean()
        moves.append(means[[1, 3, 2, 4]] - means[[0, 2, 0, 0]])
    steps, whole = (x.square().mean((0, 1)).sqrt() for x in torch.stack(moves).chunk(2, 1))
    held = (whole <= _NO_ACCUMULATION * steps) & (steps < _NEGLIGIBLE)
    return [name for name, flag in zip(examples.layout.predicted, held, strict=True) if flag]


def with_dry_thresholds(model: Any, examples: StoreExamples, sites: int) -> TrainedSource:
    """Sets the thresholds that leave as many points of a draft dry as there are in truth."""
    trained, thresholds = examples.data.trained, list[float | None]()
    zeros = [channel.bounds[0] == 0 for channel in trained.channels[trained.predicted]]
    if not any(zeros):
        return trained
    drafts, _, truths = held_out_drafts(model, examples, sites)
    for c, zero in enumerate(trained.physics.low):
        known = ~truths[:, c].isnan()
        count = int((truths[:, c][known] <= (zero or 0) + 1e-5).sum()) if zeros[c] else 0
        level = float(drafts[:, c][known].cpu().kthvalue(count).values) if count else None
        thresholds.append(None if level is None or zero is None else max(0.0, level - zero))
    return replace(trained, dry=thresholds)
