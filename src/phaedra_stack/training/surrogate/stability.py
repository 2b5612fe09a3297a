"""Keeps a draft from blowing up: by a limit on its network, and where needed by an envelope."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phaedra_ar.envelope import Envelope, energies
from phaedra_ar.grid.holes import grid_mean
from phaedra_ar.grid.patches import sites_of
from phaedra_ar.rollout import rollout
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.surrogate.prior import fitting_batches

# The envelope leaves room for this factor on the training data's energies, and for this share of
# their range on either side. A rollout that passes the energies by the third has blown up.
_ENERGY_ROOM, _RANGE_ROOM, _BLOWN_UP = 1.1, 0.1, 1.5
_CHECKED_RUNS, _CHECKED_FRAMES = 8, 5
# Up to this many sites, more runs at once take hardly longer than one.
_SITES = 256
# The network's state is measured on this many sites, and may later be larger by this factor.
_MEASURED_SITES, _STATE_ROOM = 2**16, 1.1


@torch.no_grad()
def largest_state(
    model: Any, sources: Sequence[StoreExamples], sites: int = _MEASURED_SITES
) -> float:
    """A little more than the frame transformer gives at any site of a sample of training steps."""
    sizes: list[float] = []

    def note(module: Any, inputs: Any, state: Tensor) -> None:
        sizes.append(float(state.square().mean(-1).max().sqrt()))

    with model.network.drafter.frame.register_forward_hook(note):
        for examples in sources:
            count = sites // sites_of(examples.size) // examples.crops_a_frame
            for batch in examples.spread(max(2, count), starts=True, augmented=True):
                examples.step(model.network, batch)(batch.context, next(batch.conditions()))
    return _STATE_ROOM * max(sizes)


@torch.no_grad()
def with_envelope_if_needed(
    model: Any, examples: StoreExamples, progress: Iterable[float]
) -> TrainedSource:
    """Rolls out members of held-out runs, a step for each item of `progress`.

    An energy that still grows when the training runs end may well go on, and does not count.
    """
    # The cut edges of a crop would pass for a blow-up, and a whole frame costs many crops' steps.
    progress, examples = islice(progress, 0, None, examples.crops_a_frame), examples.uncropped()
    trained, periodic = examples.data.trained, examples.layout.periodic
    # Seasons and forcings take a series beyond its training range, which an envelope would forbid.
    prior = model.network.drafter.paths[examples.layout.source]
    if not examples.task.in_time or prior.shape.follows_time:
        return trained
    frames = torch.cat([batch.truth[:, 0] for batch in fitting_batches(examples, starts=True)])
    most = _energies(frames, periodic).amax(1)
    spans = examples.spread_spans(_SITES // sites_of(examples.size), 1, examples.held_out, True)
    # Most forecasts begin at a run's start, and a flow that decays is wildest there.
    spans[0] = examples.windows(1, examples.held_out)[0]
    batch = examples.batch(spans, [np.random.default_rng(i) for i in range(len(spans))], False)
    spectrum = trained.spectrum and trained.spectrum.to(model.device)
    step = replace(examples.step(model.network, batch), spectrum=spectrum)
    start = _energies(batch.context[:, -1, trained.predicted], periodic)
    limit = _BLOWN_UP * torch.maximum(most[:, None], start)
    seeds, growing = range(len(batch.context)), cache(lambda: _still_grows(examples))
    steps = rollout(step, batch.context, repeat(next(batch.conditions())), seeds)
    for _, stepped in zip(progress, steps, strict=False):
        exceeds = (_energies(stepped.fields, periodic) > limit).any(1)
        if exceeds.any() and (exceeds & ~growing()).any():
            return replace(trained, envelope=_envelope(trained, frames, _ENERGY_ROOM * most))
    return trained


def _energies(fields: Tensor, periodic: tuple[bool, ...]) -> Tensor:
    """[2, B, C] on the host."""
    return torch.stack(energies(fields, periodic)).flatten(2).cpu()


def _still_grows(examples: StoreExamples) -> Tensor:
    """[2, C]: whether each energy rises from check to check in the second half of every run."""
    runs, rising = examples.windows(1).runs, []
    for run in runs[:: math.ceil(len(runs) / (1 if examples.streams else _CHECKED_RUNS))]:
        places = np.linspace((run.start + run.stop - 2) // 2, run.stop - 1, _CHECKED_FRAMES)
        spans = [run._replace(start=i, stop=i + 1) for i in np.unique(places.astype(int)).tolist()]
        frames = examples.frames.runs(spans)[0][:, 0, examples.data.trained.predicted]
        rising.append((_energies(frames, examples.layout.periodic).diff(dim=1) > 0).all(1))
    return torch.stack(rising).all(0)


def _envelope(trained: TrainedSource, frames: Tensor, most: Tensor) -> Envelope:
    """Its range stays half way from a declared limit, so that a density stays above zero."""
    (low, high), physics = np.transpose(trained.extremes), trained.physics
    room = _RANGE_ROOM * (high - low)
    floor = np.array([-np.inf if x is None else x for x in physics.low])
    ceiling = np.array([np.inf if x is None else x for x in physics.high])
    ends = np.maximum(low - room, (low + floor) / 2), np.minimum(high + room, (high + ceiling) / 2)
    least, greatest = grid_mean(frames, trained.layout.rank).flatten(1).aminmax(dim=0)
    means = (torch.lerp(least, greatest, share) for share in (-_RANGE_ROOM, 1 + _RANGE_ROOM))
    return Envelope(*(limits.tolist() for limits in (*ends, *means, *most)))
