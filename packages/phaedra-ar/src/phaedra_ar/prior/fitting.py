"""Sets a prior's weights and scales from examples, by ridge regression."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from phaedra_ar.batch import Batch
from phaedra_ar.grid.holes import fill_holes
from phaedra_ar.grid.padding import per_channel
from phaedra_ar.prior.edge_fitting import EdgeRegression
from phaedra_ar.prior.reaction import Reaction, fitted_layers
from phaedra_ar.prior.ridge import NormalEquations
from phaedra_ar.prior.stencil import LinearPrior

FITTED_POINTS, REACTION_POINTS = 2**16, 2**14
# The steps of a reaction's trial and of its fit, and the share of the error that it must get under.
_REACTION_FIT = (20, 400, 0.75)
# In deviations. The stencil is fitted as if its input had white noise, so that it damps what the
# data lack. It takes the least of these at which no disturbance grows, since a network cannot learn
# to damp waves that its training never shows. If that multiplies its error by over `_MOST_COST`,
# it takes the slowest growth that it can afford.
_ASSUMED_NOISES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_MOST_COST, _MOST_COST_TO_REVERT, _GROWTH_STEPS = 1.1, 1.5, 16
# Over the data's own growth. More than this is damped at any cost, since it ruins every rollout.
_RUINOUS_GROWTH = 2.0
_LEAST_SCALE = 1e-3


def _weights(batch: Batch, violent: bool) -> Tensor:
    """How readily each point [B, *grid] is drawn."""
    weights = torch.ones_like(batch.targets[:, 0, 0]) * (1 if batch.areas is None else batch.areas)
    if not violent:
        return weights
    sizes = (batch.targets[:, 0] - batch.context[:, -1]).nan_to_num().abs().mean(1)
    return weights * (sizes + 0.2 * sizes.mean() + 1e-9)


def _true_growth(batches: Sequence[Batch]) -> float:
    """By how much the fields grow in a step, or 1 if they do not."""
    after = sum(float(batch.targets[:, 0].square().nansum()) for batch in batches)
    before = sum(float(batch.context[:, -1].square().nansum()) for batch in batches)
    return math.sqrt(max(1, after / (before + 1e-9)))


class _WholeFrames(NamedTuple):
    """The edge stencils are fitted on all of an edge's points, and not on a sample."""

    arguments: tuple[Tensor, Tensor, Tensor]
    inputs: Tensor
    change: Tensor


class Regression:
    """Holds the prior's terms and the true changes at a sample of the points of first steps.

    With `violent`, points are drawn the more often, the more they change.
    """

    @torch.no_grad()
    def __init__(
        self,
        prior: LinearPrior,
        batches: Sequence[Batch],
        points: int = FITTED_POINTS,
        violent: bool = False,
    ) -> None:
        self.prior, self.generator = prior, torch.Generator().manual_seed(0)
        self.periodic, self.parameters = batches[0].layout.periodic, batches[0].parameters[:1, 0]
        self.places: list[tuple[Tensor, ...]] = []
        self.whole: list[_WholeFrames] = []
        self.true_growth = _true_growth(batches)
        weights = [_weights(batch, violent) for batch in batches]
        shares = torch.stack([x.sum() if violent else x.new_ones(()) for x in weights])
        counts = (points * shares / shares.sum()).long().add(1).tolist()
        columns = list(map(self._sampled, batches, weights, counts))
        joined = (torch.cat(parts).cpu() for parts in zip(*columns, strict=True))
        self.stencil, self.point, self.modulators, self.changes, self.reacting = joined
        self.change_sizes = self.changes.square().nanmean(0).sqrt().nan_to_num()
        if prior.reaction:
            self.changes[:, prior.shape.givens :] -= prior.reaction(
                self.reacting.to(prior.scale)
            ).cpu()
        self.is_inner = torch.ones(len(self.changes), dtype=torch.bool)
        for axis in prior.shape.edges:
            along = torch.cat([place[1 + axis] for place in self.places]).cpu()
            self.is_inner &= along.minimum(prior.shape.size[axis] - 1 - along) >= prior.shape.radius

    def _sampled(self, batch: Batch, weights: Tensor, most: int) -> list[Tensor]:
        count, radius = self.prior.shape.givens, self.prior.shape.radius
        context, target, parameters = batch.context, batch.targets[:, 0], batch.parameters[:, 0]
        givens = target[:, :count]
        if batch.has_holes:
            context = self.prior.filled(context, self.periodic)
            givens = fill_holes(givens, self.periodic) if count else givens
        context = self.prior.moved(context, self.periodic)
        terms, change = self.prior.terms(context, givens, parameters), target - context[:, -1]
        if self.prior.shape.edges:
            arguments = (context, givens, parameters)
            self.whole.append(_WholeFrames(arguments, terms.stencil, change[:, count:]))
        scored = (~target[:, count:].isnan()).any(1).nonzero()
        # The first to ring of random clocks with these rates are a sample without replacement.
        rates = weights[scored.unbind(1)].cpu()
        rings = torch.empty_like(rates).exponential_(generator=self.generator) / rates
        chosen = rings.topk(min(most, len(rings)), largest=False).indices
        sample, *point = place = scored[chosen.to(scored.device)].unbind(1)
        self.places.append(place)
        taps = sample.new_tensor([*product(range(2 * radius + 1), repeat=len(point))])
        near = (p[:, None] + t for p, t in zip(point, taps.T, strict=True))
        wide = self.prior.with_margin(terms.stencil, self.periodic).movedim(1, -1)
        return [
            wide[(sample[:, None], *near)].mT.flatten(1),
            terms.point.movedim((1, 2), (-2, -1))[place],
            terms.modulators[sample],
            change.movedim(1, -1)[place],
            Reaction.inputs(context[:, -1], terms.modulators, self.periodic)[place],
        ]

    def _at_places(self, fields: Iterable[Tensor]) -> Tensor:
        pairs = zip(fields, self.places, strict=True)
        return torch.cat([x.movedim(1, -1)[place] for x, place in pairs]).cpu().nan_to_num()

    def _design(self, channel: int) -> Tensor:
        inputs = torch.cat([self.stencil, self.point[:, channel]], 1)
        return (self.modulators[:, :, None] * inputs[:, None]).flatten(1)

    @torch.no_grad()
    def fit(self, repeated: bool, corrections: Sequence[Tensor] | None = None) -> Tensor:
        """Sets the prior's weights and scales.

        Args:
            repeated: The prior will be applied to its own results, and so must be stable.
            corrections: A pretrained network's, for each batch. They are one more term.

        Returns:
            For each predicted channel, the factor that the corrections need from now on.
        """
        prior, shape = self.prior, self.prior.shape
        rms = self.change_sizes
        # A given that never changes has no scale of change.
        prior.change_scale.copy_(torch.where(rms > 0, rms.clamp(min=_LEAST_SCALE), 1.0))
        offered = torch.zeros_like(self.changes[:, shape.givens :])
        if corrections is not None:
            offered = self._at_places(corrections)
        equations = [self._equations(channel, x) for channel, x in enumerate(offered.T)]
        inputs, changes = [b.inputs for b in self.whole], [b.change for b in self.whole]
        edges = [EdgeRegression(prior, a, inputs, changes, self.periodic) for a in shape.edges]
        most_cost = _MOST_COST_TO_REVERT if shape.reverts else _MOST_COST
        slowest = math.inf
        for noise in _ASSUMED_NOISES:
            solutions = (one.solve(noise, self._erasing(c, one)) for c, one in enumerate(equations))
            tried = torch.cat(list(solutions), 1).T.float()
            self._adopt(tried[:, :-1])
            self._fit_edges(edges, noise, corrections, tried[:, -1])
            errors = self.errors().clamp(min=_LEAST_SCALE)
            if noise == _ASSUMED_NOISES[0]:
                affordable = most_cost * errors
            elif (errors / affordable).mean() > 1 and slowest < _RUINOUS_GROWTH * self.true_growth:
                break
            growth = self._growth() if repeated else 0.0
            if growth <= slowest:
                weights, scale, kept, slowest = tried, errors, deepcopy(prior.state_dict()), growth
            if growth <= 1:
                break
        prior.load_state_dict(kept)
        prior.scale.copy_(scale)
        return weights[:, -1] / scale

    def reaction_layers(self) -> list[Tensor] | None:
        """The weights of a `Reaction`, if one explains much that the stencil does not."""
        changes = self.changes[:, self.prior.shape.givens :]
        known = ~changes.isnan().any(1) & self.is_inner
        if known.sum() < REACTION_POINTS // 2:
            return None
        return fitted_layers(
            self.reacting[known], changes[known], self._design(0)[known], *_REACTION_FIT
        )

    def _equations(self, channel: int, offered: Tensor) -> NormalEquations:
        target = self.changes[:, self.prior.shape.givens + channel]
        known = ~target.isnan() & self.is_inner
        design = torch.cat([self._design(channel), offered[:, None]], 1)
        return NormalEquations.of(design[known], target[known, None])

    def _erasing(self, channel: int, equations: NormalEquations) -> Tensor:
        """The weights whose change cancels the newest frame, which is right for pure noise."""
        taps = self.stencil.shape[1] // self.prior.shape.stencil_inputs
        weights = torch.zeros_like(equations.moments)
        weights[(self.prior.shape.givens + channel) * taps + taps // 2] = -1
        return weights

    def _adopt(self, weights: Tensor) -> None:
        prior, inputs = self.prior, self.stencil.shape[1]
        weights = weights.unflatten(1, (1 + len(prior.shape.modulators), -1))
        prior.stencil.copy_(weights[..., :inputs].reshape(prior.stencil.shape))
        prior.point.copy_(weights[..., inputs:])

    def _change(self, context: Tensor, givens: Tensor, parameters: Tensor) -> Tensor:
        return self.prior(context, givens, parameters, self.periodic).change

    def _fit_edges(
        self,
        edges: Sequence[EdgeRegression],
        noise: float,
        corrections: Sequence[Tensor] | None,
        factors: Tensor,
    ) -> None:
        if not edges:
            return
        self.prior.edges.zero_()
        left = [b.change - self._change(*b.arguments) for b in self.whole]
        if corrections is not None:
            strength = per_channel(factors, len(self.periodic)).to(left[0])
            left = [x - strength * y for x, y in zip(left, corrections, strict=True)]
        self.prior.edges.copy_(torch.stack([edge.solved(left, noise) for edge in edges]))

    def _growth(self) -> float:
        """By how much a random disturbance grows in a step, once the fastest mode leads."""
        shape, sizes = self.prior.shape, []
        # A small window has the same fastest modes as a large grid.
        window = [slice(min(n, 64)) for n in shape.size]
        prior, size = self.prior.cropped(window), [part.stop for part in window]
        frame = torch.randn(1, 1, shape.channels, *size, generator=self.generator)
        # The largest scales decay most slowly, and noise has little of them.
        frame += shape.reverts
        frame[:, :, : shape.givens] = 0
        # The second sample is undisturbed, and shows what the prior adds in any case.
        context = torch.cat([frame, 0 * frame]).expand(-1, shape.context, *frame.shape[2:])
        context, parameters = context.to(self.parameters.device), torch.cat([self.parameters] * 2)
        for _ in range(_GROWTH_STEPS + 2 * (shape.context - 1)):
            givens, predicted = context[:, -1].tensor_split([shape.givens], 1)
            terms = prior.terms(context, givens, parameters)
            predicted = predicted + prior.linear_change(terms, self.periodic)
            frame = torch.cat([givens, predicted - predicted[1:]], 1)
            context = torch.cat([context[:, 1:], frame[:, None]], 1)
            sizes.append(float(frame[0].norm()) + 1e-9)
        # A disturbance can swing, or come back with each day, so the peaks of two spans count.
        span = max(4, shape.context)
        growth = (max(sizes[-span:]) / max(sizes[-2 * span : -span])) ** (1 / span)
        return growth if math.isfinite(sizes[-1]) else math.inf

    def errors(self) -> Tensor:
        """The root mean square error of the prior as it stands, for each predicted channel."""
        weights = torch.cat([self.prior.stencil.flatten(2), self.prior.point], 2).cpu()
        near, own = weights.tensor_split([self.stencil.shape[1]], 2)
        each = torch.einsum("ni,cmi->ncm", self.stencil, near)
        each += torch.einsum("nci,cmi->ncm", self.point, own)
        estimates = (each * self.modulators[:, None]).sum(2)
        if self.prior.shape.edges:
            added = (self.prior.at_edges(b.inputs, self.periodic) for b in self.whole)
            estimates += self._at_places(map(torch.as_tensor, added))
        changes = self.changes[:, self.prior.shape.givens :]
        return (estimates - changes).square().nanmean(0).sqrt().nan_to_num()
