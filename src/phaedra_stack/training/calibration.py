"""What is measured of each source once the draft is trained: its limits, state and ensembles."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.guards import Limits
from phaedra_ar.losses import Examples
from phaedra_ar.networks.patches import PATCH_SIDES
from phaedra_ar.rollouts import Rollout, Spread, State, mean_squares
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.stores.dry import dry_thresholds
from phaedra_stack.training.examples import StoreExamples
from phaedra_stack.training.validation import STEPS, HeldOutRuns, rolled_out

CALIBRATED_STEPS = 24
_LIMIT_POINTS, _LIMIT_STEPS = 2**24, 4
# A rollout through tokens is slower, and has to earn that.
_WORTH_TOKENS = 0.97
_INFLATIONS = (0.1, 10.0)
# The weights were chosen on the validation runs, which also lack what the tokens lost.
_UNSEEN_ERROR = 1.1


@torch.no_grad()
def calibrated(model: PhaedraForCausalLM, examples: StoreExamples, sites: int) -> TrainedSource:
    """Each measurement predicts about `sites` sites."""
    limits = _limits(examples, min(_LIMIT_POINTS, 256 * sites))
    runs = HeldOutRuns(examples, CALIBRATED_STEPS, sites, fewest=3)
    one_step = [_one_step_drafts(model, runs, batch) for batch in runs.batches]
    limits = replace(limits, dry=_dry(limits, runs, [drafts for drafts, _ in one_step]))
    state = _better_state(model, examples, sites // 8) if examples.task.in_time else State.FIELDS
    trained = replace(examples.data.trained, limits=limits, state=state)
    spread = Spread.fitted([errors for _, errors in one_step], examples.layout.periodic)
    inflation = _inflation(model, runs, limits, spread)
    return replace(trained, spread=replace(spread, inflation=inflation))


def _limits(examples: StoreExamples, points: int) -> Limits:
    layout, description = examples.layout, examples.data.store.description
    steps, count = examples.most_steps(_LIMIT_STEPS, "train"), len(layout.givens)
    batches = examples.unhidden().spread(
        max(8, points // (steps * examples.points)), steps, augmented=True, starts=True
    )
    runs = (
        torch.cat([batch["context"][:, -1:], batch["targets"]], 1)
        if examples.task.in_time
        else batch["targets"]
        for batch in batches
    )
    limits = Limits.measured((run.transpose(0, 1)[:, :, count:] for run in runs), layout.periodic)
    limits = limits.widened(len(examples.windows(1)))
    declared = {channel.name for channel in description.channels if channel.non_negative}
    dry = dry_thresholds(examples.data.store.manifest, layout.predicted)
    mean, std = (moment.ravel()[count:] for moment in examples.data.trained.moments)
    floors = zip(layout.predicted, dry, (-mean / std).astype(np.float32).tolist(), strict=True)
    return replace(
        limits, floor=[z if n in declared or d is not None else None for n, d, z in floors]
    )


def _one_step_drafts(
    model: PhaedraForCausalLM, runs: HeldOutRuns, batch: Examples
) -> tuple[Tensor, Tensor]:
    """Each frame's draft from the true ones before it, and its error over the expected one."""
    context, count, drafts, errors = batch["context"], len(runs.layout.givens), list[Tensor](), []
    for target, parameters in zip(
        batch["targets"].unbind(1), batch["parameters"].unbind(1), strict=True
    ):
        offsets = [len(drafts) % PATCH_SIDES[runs.layout.rank]] * runs.layout.rank
        draft = model.drafting.drafter(context, runs.layout, parameters, target[:, :count], offsets)
        drafts.append(draft.fields)
        errors.append((target[:, count:] - draft.fields) / (draft.log_error.exp() * draft.scale))
        context = torch.cat([context[:, 1:], target[:, None]], 1)
    return torch.stack(drafts, 1), torch.stack(errors, 1)


def _dry(limits: Limits, runs: HeldOutRuns, drafts: list[Tensor]) -> list[float | None]:
    """The threshold that leaves as many points of a draft dry as there are in truth."""
    truths = torch.cat([runs.truth(batch) for batch in runs.batches]).unbind(2)
    thresholds: list[float | None] = []
    for zero, truth, draft in zip(limits.floor, truths, torch.cat(drafts).unbind(2), strict=True):
        known = ~truth.isnan()
        count = 0 if zero is None else int((truth[known] <= zero + 1e-6).sum())
        if zero is None or not count:
            thresholds.append(None)
        else:
            thresholds.append(max(zero, float(draft[known].cpu().kthvalue(count).values)))
    return thresholds


def _better_state(model: PhaedraForCausalLM, examples: StoreExamples, sites: int) -> State:
    runs = HeldOutRuns(examples, STEPS, sites, fewest=1)
    fields, tokens = (
        runs.score(model, state, rounded=True).error for state in (State.FIELDS, State.TOKENS)
    )
    return State.TOKENS if tokens < _WORTH_TOKENS * fields else State.FIELDS


def _inflation(
    model: PhaedraForCausalLM,
    runs: HeldOutRuns,
    limits: Limits,
    spread: Spread,
) -> list[list[float]]:
    """By step and channel: the plain rollout's error over a member's distance from it."""
    errors, distances = [], []
    for seed, batch in enumerate(runs.batches):
        plain, perturbed = (
            Rollout(model.drafting, batch["context"], runs.layout, limits, averaged=averaged)
            for averaged in (True, False)
        )
        noises = spread.noises(plain.first, runs.layout.periodic, seed)
        steps = zip(rolled_out(plain, batch), rolled_out(perturbed, batch, noises), strict=True)
        frames, members = (torch.stack(x, 1) for x in zip(*steps, strict=True))
        truth = runs.truth(batch)
        apart = (members - frames).masked_fill(truth.isnan(), torch.nan)
        errors.append(mean_squares(frames - truth, runs.layout.rank))
        distances.append(mean_squares(apart, runs.layout.rank))
    error, distance = (torch.cat(squares).mean(0).cpu() for squares in (errors, distances))
    ratios = _UNSEEN_ERROR * (error / distance).sqrt()
    return ratios.nan_to_num(1.0).clamp(*_INFLATIONS).tolist()
