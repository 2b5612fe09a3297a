"""Chooses where the scored forecasts start, so that none runs into a gap or a training frame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from phaedra_data import Source
from phaedra_data.core.progress import progress
from phaedra_stack.errors import UsageError
from phaedra_stack.evaluation.held_out import ALL, TrainedFrames, nothing_held_out
from phaedra_stack.forecasting.forecast import Forecast

DEFAULT_STEPS = 20


@dataclass(frozen=True)
class Batch:
    """Trajectories that are forecast from one frame, `delay` frames after their first start."""

    delay: int
    start: int
    trajectories: Sequence[int]


def choose_starts(
    plan: Forecast,
    context: int,
    trained: TrainedFrames,
    steps: int | None,
    fixed: bool,
    every: int | None,
) -> tuple[int, list[Batch]]:
    """Returns the number of steps, and the forecasts to make.

    Args:
        plan: A forecast of every trajectory from its earliest start.
        context: The frames that a forecast needs up to its start.
        fixed: The user chose those starts, so only `every` leads to later ones.
    """
    lengths, rooms, firsts = plan.source.description.lengths, {}, {}
    runs = range(len(lengths))
    available = min(
        _room(plan, i, context, np.zeros(lengths[i], bool))[plan.starts[i]] for i in runs
    )
    for number in progress("Checking", len(runs), runs):
        start = plan.starts[number]
        needed = None if every else range(start + 1, start + 1 + (steps or DEFAULT_STEPS))
        seen = trained.of(number, needed)
        room = rooms[number] = _room(plan, number, context, seen)
        moves = seen.any() and (every or not fixed)
        later = np.arange(start, lengths[number] if moves else start + 1, every if fixed else None)
        if len(fitting := later[room[later] >= (steps or 1)]):
            firsts[number] = int(fitting[0])
        elif not seen.any():
            raise UsageError(
                f"Only {available} evenly spaced frames follow the start, too few to score "
                f"{steps or 1} steps. Give longer trajectories, fewer $steps, or an earlier "
                "$start.",
                steps=...,
                start=...,
            )
    if fixed and not any(room.any() for room in rooms.values()):
        # With no other frames in the input, whoever names a start asks for these.
        trained.admit()
        return choose_starts(plan, context, trained, steps, fixed, every)
    if not firsts:
        raise _nothing_left(list(rooms.values()), steps or 1)
    steps = steps or min(DEFAULT_STEPS, *(int(rooms[i][first]) for i, first in firsts.items()))
    batches = defaultdict(list)
    for number, first in firsts.items():
        for start in range(first, lengths[number], every or lengths[number]):
            if rooms[number][start] >= steps:
                batches[start - first, start].append(number)
    return steps, [Batch(*key, numbers) for key, numbers in sorted(batches.items())]


def _room(plan: Forecast, trajectory: int, context: int, trained: np.ndarray) -> np.ndarray:
    """How many frames can be scored in a row after each frame, as the start of a forecast."""
    frames, gaps = np.arange(len(trained)), plan.gaps(trajectory)
    ends = np.union1d(np.flatnonzero(trained), [*gaps, len(trained)])
    room = ends[np.searchsorted(ends, frames, "right")] - frames - 1
    for gap in gaps:
        room[gap : gap + context - 1] = 0
    room[: context - 1] = 0
    return room


def _nothing_left(rooms: Sequence[np.ndarray], steps: int) -> UsageError:
    best = max(rooms, key=np.max)
    if not best.max():
        return nothing_held_out()
    start = int(np.argmax(best >= min(steps, best.max())))
    return UsageError(
        f"Every forecast of {steps} step{'s' * (steps > 1)} from there meets frames that the "
        "model was trained on. Use $start and $steps, or pass $split to score those frames too.",
        start=start,
        steps=int(min(DEFAULT_STEPS, best[start])),
        split=ALL,
    )


def only_trajectories(source: Source, numbers: Sequence[int]) -> Source:
    """Those trajectories of the source, along its first sample axis."""
    old = source.description
    if len(numbers) == len(old.lengths):
        return source
    dim, places = next(iter(old.samples)), np.unravel_index(numbers, tuple(old.samples.values()))
    picks = {name: xr.Variable(dim, each) for name, each in zip(old.samples, places, strict=True)}

    def merged(dims: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(dim if name in old.samples else name for name in dims))

    description = replace(
        old,
        variables={name: replace(v, dims=merged(v.dims)) for name, v in old.variables.items()},
        samples={dim: len(numbers)},
        lengths=tuple(old.lengths[i] for i in numbers),
        origins=tuple(old.origins[i] for i in numbers),
        coordinates=old.coordinates.isel(picks, missing_dims="ignore"),
        parameters={n: tuple(each[i] for i in numbers) for n, each in old.parameters.items()},
        own_splits=None,
        regridding=old.regridding and old.regridding.of(numbers),
    )
    return replace(
        source,
        description=description,
        reader=lambda trajectory, frame, name: source.reader(numbers[trajectory], frame, name),
    )
