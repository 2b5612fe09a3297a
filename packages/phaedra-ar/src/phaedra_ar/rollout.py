"""The one loop over a step."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat

from torch import Tensor

from phaedra_ar.batch import Conditions
from phaedra_ar.step import Step, Stepped


def rollout(
    step: Step, context: Tensor, conditions: Iterable[Conditions], seeds: Sequence[int] = ()
) -> Iterator[Stepped]:
    """Takes a step from `context` [B, K, C, *grid] for each of the `conditions`.

    With `seeds`, one for each run of the batch, the runs are members of an ensemble.
    """
    state, noises = step.start(context), step.noises(context, seeds) if seeds else repeat(None)
    for known, noise in zip(conditions, noises, strict=False):
        stepped = step(state, known, noise)
        state = stepped.state
        yield stepped
