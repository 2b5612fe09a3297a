"""What training lowers: the error of a rollout, its members' CRPS, and the cross-entropy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from phaedra_ar.batch import Batch
from phaedra_ar.grid.padding import extended
from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.networks.draft.drafter import Draft
from phaedra_ar.rollout import rollout
from phaedra_ar.step import DraftStep
from phaedra_ar.tokens.layout import SequenceLayout

# In units of the draft's scale. Errors well above it count by their logarithm, so that a calm
# frame matters as much as a violent one.
ERROR_FLOOR = 0.05


class Scored(NamedTuple):
    """One step's `error` [B, predicted, *grid] in units of the draft's scale, and 0 at holes."""

    draft: Draft
    error: Tensor
    known: Tensor


def scored_steps(
    step: DraftStep, batch: Batch, unscored: int = 0, seeds: Sequence[int] = ()
) -> Iterator[Scored]:
    """Rolls the batch out. The first `unscored` steps only let the model's own errors build up."""
    steps, truths = rollout(step, batch.context, batch.conditions(), seeds), batch.truth.unbind(1)
    with torch.no_grad():
        for _ in range(unscored):
            next(steps)
    for (_, fields, draft), truth in zip(steps, truths[unscored:], strict=True):
        assert draft is not None
        if step.physics.has_limits and not seeds:
            # A value that a limit has cut off would have no gradient, and could never come back.
            fields = draft.fields + (fields - draft.fields).detach()
        error = fields - truth
        known = ~error.isnan()
        yield Scored(draft, torch.where(known, error, 0) / draft.scale, known)


def draft_loss(scored: Scored) -> Tensor:
    """The logarithm of each sample's error, which is half absolute and half quadratic.

    The expected error is fitted beside it, as the scale of a Laplace distribution, with a term
    whose value is zero.
    """
    error, known = scored.error.flatten(2), scored.known.flatten(2)
    count, distance = known.sum(2).clamp(min=1), error.abs()
    absolute, squared = distance.sum(2) / count, error.square().sum(2) / count
    size = ((absolute + (squared + 1e-12).sqrt()) / 2).mean(1)
    log_error = scored.draft.log_error.flatten(2).clamp(-8, 8)
    misfit = (distance.detach() * (-log_error).exp() + log_error) * known
    laplace = 0.1 * (misfit.sum(2) / count).mean()
    return (size / ERROR_FLOOR).log1p().mean() + (laplace - laplace.detach())


def rollout_loss(step: DraftStep, batch: Batch) -> Tensor:
    return torch.stack([*map(draft_loss, scored_steps(step, batch))]).mean()


def crps_loss(step: DraftStep, batch: Batch, seeds: Sequence[int], unscored: int = 0) -> Tensor:
    """The logarithm of the fair CRPS of two members of each window, which take two `seeds`.

    For errors a and b it is (|a| + |b| - |a - b|) / 2. Points by themselves would leave the
    members' roughness open, so the differences between neighbours are scored too.
    """
    losses = []
    for _, error, known in scored_steps(step, batch.twice(), unscored, seeds):
        roughness = (_neighbour_steps(error, known, dim) for dim in range(2, error.ndim))
        for a, b in (x.chunk(2) for x in (error, torch.cat(list(roughness), -1))):
            crps = (a.abs() + b.abs() - (a - b).abs()).transpose(0, 1).flatten(1).mean(1) / 2
            losses.append((crps / ERROR_FLOOR).log1p().mean())
    return torch.stack(losses).mean()


def _neighbour_steps(error: Tensor, known: Tensor, dim: int) -> Tensor:
    ahead, is_known = (
        extended(x, dim, 0, 1, False).narrow(dim, 1, x.shape[dim]) for x in (error, known)
    )
    return (ahead - error) * (known & is_known)


def token_losses(
    network: TokenNetwork,
    sites: SiteStates,
    new: Tensor,
    layout: SequenceLayout,
    balanced: bool = False,
) -> Tensor:
    """The loss of each of the ids `new` [N, C, streams], in nats unless `balanced`."""
    predictions = network.predict_sites(sites, new, layout)
    each = zip(network.streams, predictions, new.unbind(-1), strict=True)
    return torch.stack([head.token_loss(p, ids, balanced) for head, p, ids in each], -1)
