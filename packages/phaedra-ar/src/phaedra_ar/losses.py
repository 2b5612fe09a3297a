"""What training lowers: the error of a rollout, its members' CRPS, and the cross-entropy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from phaedra_ar.batch import Batch
from phaedra_ar.grid.padding import extended
from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.networks.draft.drafter import Draft
from phaedra_ar.networks.gpt.network import GPT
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
        if (step.physics.has_limits or step.dynamics.prior.conserved) and not seeds:
            # The draft itself is scored. A held mean would let its own drift away unseen, and a
            # value that a limit has cut off would have no gradient to come back by.
            cut_off = (step.physics.bounded(draft.fields) - draft.fields).detach()
            fields = (draft.fields + cut_off).masked_fill(fields.isnan(), torch.nan)
        error = fields - truth
        known = ~error.isnan()
        yield Scored(draft, torch.where(known, error, 0) / draft.scale, known)


def draft_loss(scored: Scored, areas: Tensor | None = None) -> Tensor:
    """The logarithm of each sample's error, which is half absolute and half quadratic.

    The expected error is fitted beside it, as the scale of a Laplace distribution, with a term
    whose value is zero.
    """
    error, known = scored.error.flatten(2), scored.known.flatten(2)
    known = known if areas is None else known * areas.flatten()
    count, distance = known.sum(2).clamp(min=1e-6), error.abs()
    weighted = distance if areas is None else distance * known
    absolute, squared = weighted.sum(2) / count, (weighted * distance).sum(2) / count
    size = ((absolute + (squared + 1e-12).sqrt()) / 2).mean(1)
    log_error = scored.draft.log_error.flatten(2).clamp(-8, 8)
    misfit = (distance.detach() * (-log_error).exp() + log_error) * known
    laplace = 0.1 * (misfit.sum(2) / count).mean()
    return (size / ERROR_FLOOR).log1p().mean() + (laplace - laplace.detach())


def rollout_loss(step: DraftStep, batch: Batch) -> Tensor:
    return torch.stack([draft_loss(one, batch.areas) for one in scored_steps(step, batch)]).mean()


def crps_loss(step: DraftStep, batch: Batch, seeds: Sequence[int], unscored: int = 0) -> Tensor:
    """The logarithm of the fair CRPS of two members of each window, which take two `seeds`.

    For errors a and b it is (|a| + |b| - |a - b|) / 2. Points by themselves would leave the
    members' roughness open, so the differences between neighbours are scored too.
    """
    losses = []
    for _, error, known in scored_steps(step, batch.twice(), unscored, seeds):
        weights = 1 if batch.areas is None else batch.areas
        roughness = (_neighbour_steps(error, known, dim) * weights for dim in range(2, error.ndim))
        for a, b in (x.chunk(2) for x in (error * weights, torch.cat(list(roughness), -1))):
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


def frame_loss(
    network: TokenNetwork,
    frames: Tensor,
    layout: SequenceLayout,
    parameters: Tensor,
    chosen: Tensor,
) -> Tensor:
    """The cross-entropy of the last of `frames` [B, T, *grid, C, streams], at the `chosen` sites.

    The earlier passes make a site's amplitude easy to guess, so the frame transformer would learn
    little of the large scales. Every amplitude is therefore also predicted without them.
    """
    count, new = len(layout.givens), layout.in_order(frames[:, -1])
    sites = network.read_frames(frames[:, :-1], frames[:, -1, ..., :count, :], layout, parameters)
    informed = network.informed(sites, new, layout, chosen).flattened()
    # A morphology has many digits that are hard to tell, so each token counts by its mean digit.
    loss = token_losses(network, informed, new[:, chosen].flatten(0, 1), layout, balanced=True)
    if not isinstance(network, GPT):
        return loss[:, count:].mean()
    alone = network.amplitude.token_loss(network.first_guesses(sites), new[..., 0], balanced=False)
    # A site with a wide distribution has a small gradient, and would stay as poor as it is.
    scales = sites.anchors[..., count:, 1].detach().exp()
    return (alone[..., count:] * scales / scales.mean()).mean() + loss[:, count:].mean()
