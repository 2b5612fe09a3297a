"""Finds how a source's variables continue across the poles, if its grid is global."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from phaedra_ar.batch import Batch
from phaedra_ar.grid.poles import Poles
from phaedra_stack.training.data.examples import StoreExamples

_FEWEST_ROWS = 8
# In deviations. A pole's row that is this close to one value differs from it only by token noise.
_ONE_VALUE = 0.04


def poles_of(examples: StoreExamples, batches: Sequence[Batch]) -> Poles | None:
    """A crop lacks the other side of the pole, so a model that trains on crops has open edges."""
    description, trained = examples.data.store.description, examples.data.trained
    grid, latitudes = description.grid, description.grid.angles("y")
    if grid.rank != 2 or latitudes is None or examples.crops or examples.symmetries:
        return None
    axis, degrees = int(np.argmax(latitudes.shape)), np.degrees(latitudes.ravel())
    around = grid.axes[1 - axis]
    if not (around.periodic and around.degrees) or around.size % 2 or len(degrees) < _FEWEST_ROWS:
        return None
    gaps = (90 - abs(degrees[[0, -1]])) / abs(np.diff(degrees)[[0, -1]])
    on_rows = bool(gaps.max() < 0.1)
    if degrees[0] * degrees[-1] > 0 or not (on_rows or 0.25 < gaps.min() <= gaps.max() < 0.9):
        return None
    frames = torch.cat([batch.targets[:, 0] for batch in batches]).cpu()
    near = frames.movedim(2 + axis, 2)[:, :, [int(on_rows), -1 - on_rows]]
    near = (near - near.nanmean(0)).nan_to_num()
    # A vector's components are opposite on the two sides of a pole, and so are their changes.
    is_opposite = (near * near.roll(around.size // 2, -1)).sum((0, 2, 3)) < 0
    vectors = (one for one in description.vectors or () if one.basis != "name")
    declared = {v.components[d] for v in vectors for d in ("x", "y") if d in v.components}
    mean, std = (moment.ravel() for moment in trained.moments)
    zeros = [
        float(-mean[c] / std[c]) if name in declared or is_opposite[c] else None
        for c, name in enumerate(trained.layout.variables)
    ]
    poles = Poles(axis, on_rows, zeros, [on_rows] * len(zeros))
    misfits = (poles.single_valued(frames) - frames).movedim(2 + axis, 2)[:, :, [0, -1]]
    is_single = misfits.square().nanmean((0, 2, 3)).sqrt() < _ONE_VALUE
    return replace(poles, single=(is_single & on_rows).tolist())
