"""Rolls several runs and their members out together, from and to physical units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, tee

import numpy as np
import torch
from torch import Tensor

from phaedra_ar.batch import Conditions
from phaedra_ar.grid.caching import Cache, caching
from phaedra_ar.grid.holes import fill_holes
from phaedra_ar.grid.patches import sites_of
from phaedra_ar.networks.draft.noise import NoiseSpectrum
from phaedra_ar.rollout import rollout
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.alarms import training_ranges
from phaedra_stack.forecasting.inputs import MatchedInput
from phaedra_stack.surrogate.source import State, TrainedSource
from phaedra_stack.surrogate.steps import step_of

# A batch of about this many sites for each thread fills a CPU's cache. A GPU takes the second.
_SITES_A_THREAD, _SITES_ON_A_GPU = 2**11, 2**18


def batch_rows(matched: MatchedInput) -> int:
    """How many runs or members to step at once."""
    on_gpu = matched.forecaster.model.device.type == "cuda"
    sites = _SITES_ON_A_GPU if on_gpu else _SITES_A_THREAD * torch.get_num_threads()
    return max(1, sites // sites_of(matched.trained.description.grid.size))


@torch.inference_mode()
def stepped(
    matched: MatchedInput,
    source: TrainedSource,
    context: np.ndarray,
    conditions: Iterator[Conditions],
    seeds: Sequence[int] = (),
    state: State | None = None,
    new_holes: bool = False,
) -> Iterator[np.ndarray]:
    """Yields each step's [runs, members, predicted, *grid] after `context` [runs, K, C, *grid].

    Args:
        seeds: One for each member of each run. Without any, the single forecast is made.
        new_holes: Whether the givens of later frames may bring holes.
    """
    forecaster, task, device = matched.forecaster, matched.task, matched.forecaster.model.device
    start = task.prepared(source.standardised(context), len(source.layout.givens)).to(device)
    if seeds and forecaster.drafts and source.spectrum is None:
        source = replace(source, spectrum=_like_changes(start[:, :, source.predicted], source))
    # Members depart from each other by little at first, which rounding to tokens would swamp.
    state = state or (State.FIELDS if seeds else source.state)
    has_holes = new_holes or bool(start.isnan().any())
    sampling = matched.sampling if seeds else None
    step = step_of(forecaster.model, forecaster.tokenizer, source, has_holes, state, sampling)
    runs = torch.arange(len(start), device=device).repeat_interleave(len(seeds) // len(start) or 1)
    size = batch_rows(matched)
    firsts, rollouts = range(0, len(runs), size), []
    for first, own in zip(firsts, tee(conditions, len(firsts)), strict=True):
        rows, own_seeds = runs[first : first + size], seeds[first : first + size]
        rollouts.append(rollout(step, start[rows], _of_rows(own, rows), own_seeds))
    ranges, newest = training_ranges(source, context), context[:, -1]
    is_valued = ~np.isnan(newest[:, None, source.predicted]) | (not task.in_time)
    together, cache = zip(*rollouts, strict=True), Cache()
    for number in count(1):
        # Not around the yield: whoever takes the frames may run other models meanwhile.
        with caching(cache):
            if (parts := next(together, None)) is None:
                return
        values = source.physical(torch.cat([part.fields for part in parts]))
        values = values.reshape(len(context), -1, *values.shape[1:])
        _require_finite(values, is_valued, source, number * task.in_time)
        for c, name in enumerate(source.layout.predicted):
            matched.alarms.check(name, number * task.in_time, values[:, :, c], *ranges[c])
        yield values


def _of_rows(conditions: Iterator[Conditions], rows: Tensor) -> Iterator[Conditions]:
    for parameters, givens in conditions:
        known = None if givens is None else givens.to(rows.device)[rows]
        yield Conditions(parameters.to(rows.device)[rows], known)


def _require_finite(
    values: np.ndarray, is_valued: np.ndarray, source: TrainedSource, step: int
) -> None:
    lost = is_valued & ~np.isfinite(values)
    if not lost.any():
        return
    name = source.layout.predicted[int(np.nonzero(lost)[2][0])]
    if step < 2:
        raise UsageError(f"The prediction of {name} is not finite. Check the input's values.")
    raise UsageError(
        f"At step {step}, {name} is no longer finite: the forecast has blown up. Ask for $steps "
        "or fewer, or train for longer and on longer runs.",
        steps=step - 1,
    )


def _like_changes(context: Tensor, source: TrainedSource) -> NoiseSpectrum:
    """For an unknown source, errors are taken to look like the change between its frames."""
    changes = fill_holes(context, source.layout.periodic).diff(dim=1).flatten(0, 1)
    sizes = changes.square().mean(tuple(range(2, changes.ndim)), keepdim=True).sqrt()
    return NoiseSpectrum.of_errors(changes / sizes.clamp(min=1e-9), source.layout.periodic)
