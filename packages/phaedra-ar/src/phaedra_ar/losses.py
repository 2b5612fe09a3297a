"""What training lowers: the draft's error over a short rollout, and the tokens' cross-entropy."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import torch
from torch import Tensor

from phaedra_ar.layout import SequenceLayout
from phaedra_ar.networks.base import Reading, TwoLevels
from phaedra_ar.networks.draft import Draft, Drafter, Law

# In units of the draft's scale. Errors well above it count by their logarithm, so that a calm
# frame matters as much as a violent one.
ERROR_FLOOR = 0.05


class Examples(TypedDict):
    """A batch of standardised fields.

    Attributes:
        context: [B, K, C, *grid], with NaN at the holes.
        targets: [B, steps, C, *grid], with NaN wherever there is no loss.
        parameters: For each step, [B, steps, P, *token grid or ones].
        offsets: Of the patches, for each step.
        law: The equation of pretraining that they follow.
    """

    context: Tensor
    targets: Tensor
    parameters: Tensor
    offsets: NotRequired[Sequence[Sequence[int]]]
    law: NotRequired[Law]


def draft_loss(draft: Draft, target: Tensor) -> Tensor:
    """The logarithm of each sample's error, which is half absolute and half quadratic.

    The expected error is fitted beside it, as the scale of a Laplace distribution, with a term
    whose value is zero.
    """
    known = ~target.isnan()
    error = ((draft.fields - target.nan_to_num()) / draft.scale * known).flatten(2)
    count = known.flatten(2).sum(2).clamp(min=1)
    absolute, squared = error.abs().sum(2) / count, error.square().sum(2) / count
    size = ((absolute + (squared + 1e-12).sqrt()) / 2).mean(1)
    log_error = draft.log_error.flatten(2).clamp(-8, 8)
    misfit = (error.detach().abs() * (-log_error).exp() + log_error) * known.flatten(2)
    laplace = 0.1 * (misfit.sum(2) / count).mean()
    return (size / ERROR_FLOOR).log1p().mean() + (laplace - laplace.detach())


def rollout_loss(drafter: Drafter, examples: Examples, layout: SequenceLayout) -> Tensor:
    """The mean over the steps, each of which starts from the draft before it."""
    context, count, losses = examples["context"], len(layout.givens), []
    for step, target in enumerate(examples["targets"].unbind(1)):
        offsets = examples["offsets"][step] if "offsets" in examples else None
        givens, parameters = target[:, :count], examples["parameters"][:, step]
        draft = drafter(context, layout, parameters, givens, offsets, examples.get("law"))
        losses.append(draft_loss(draft, target[:, count:]))
        context = advanced(context, givens, draft.fields)
    return torch.stack(losses).mean()


def advanced(context: Tensor, givens: Tensor, predicted: Tensor) -> Tensor:
    """The context one step later. The predicted channels keep their holes."""
    holes = context[:, -1, givens.shape[1] :].isnan()
    frame = torch.cat([givens, predicted.masked_fill(holes, torch.nan)], 1)
    return torch.cat([context[:, 1:], frame[:, None]], 1)


def token_losses(
    network: TwoLevels, sites: Reading, new: Tensor, layout: SequenceLayout, balanced: bool = False
) -> Tensor:
    """Of each of the ids `new` [N, C, streams], in nats unless `balanced`."""
    predictions = network.predict_sites(sites, new, layout)
    each = zip(network.streams, predictions, new.unbind(-1), strict=True)
    return torch.stack([head.token_loss(p, ids, balanced) for head, p, ids in each], -1)
