"""Sets a linear path's weights, normals and scales from examples, by least squares."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from phaedra_ar.edge_fitting import POINTS_A_WEIGHT, EdgeRegression
from phaedra_ar.grids import fill_holes, per_channel, with_margin
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.losses import Examples, advanced
from phaedra_ar.networks.linear import LinearPath

FITTED_POINTS = 2**16
# In deviations. The stencil is fitted as if its input had white noise, so that it damps what the
# data lack. It takes the least of these at which no disturbance grows faster than `_MOST_GROWTH`,
# unless that multiplies its error by over `_MOST_COST`. The rest is left to the guard.
_ASSUMED_NOISES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_MOST_GROWTH, _MOST_COST, _GROWTH_STEPS = 1.1, 1.1, 16
_LEAST_SCALE = 1e-3


@torch.no_grad()
def fit_normals(path: LinearPath, batches: Iterable[Examples]) -> None:
    """Each point's mean over the first targets, with the daily cycle if the path has a clock."""
    terms = len(path.normals)
    gram, moments = 1e-3 * torch.eye(terms, dtype=torch.float64), torch.zeros(())
    for batch in batches:
        basis = path.normal_basis(batch["parameters"][:, 0], 1)[:, 0].cpu().double()
        fields = fill_holes(batch["targets"][:, 0], [False] * len(path.shape.size))
        gram, moments = gram + basis.T @ basis, moments + basis.T @ fields.flatten(1).cpu().double()
    path.normals.copy_(torch.linalg.solve(gram, moments).view_as(path.normals))


class _WholeBatch(NamedTuple):
    """The edge stencils are fitted on all of an edge's points, and not on a sample."""

    arguments: tuple[Tensor, ...]
    inputs: Tensor
    change: Tensor


class Regression:
    """The terms and the changes at a sample of the points of the examples' first steps."""

    @torch.no_grad()
    def __init__(
        self,
        path: LinearPath,
        batches: Sequence[Examples],
        layout: SequenceLayout,
        points: int = FITTED_POINTS,
    ) -> None:
        self.path, self.generator = path, torch.Generator().manual_seed(0)
        self.layout, self.conditions = layout, batches[0]["parameters"][:1, 0]
        self.places: list[tuple[Tensor, ...]] = []
        self.whole: list[_WholeBatch] = []
        columns = [self._sampled(batch, layout, points // len(batches) + 1) for batch in batches]
        joined = (torch.cat(parts).cpu() for parts in zip(*columns, strict=True))
        self.stencil, self.point, self.modulators, self.changes = joined
        self.is_inner = torch.ones(len(self.changes), dtype=torch.bool)
        for axis in path.shape.edges:
            along = torch.cat([place[1 + axis] for place in self.places]).cpu()
            self.is_inner &= along.minimum(path.shape.size[axis] - 1 - along) >= path.shape.radius

    def _sampled(self, batch: Examples, layout: SequenceLayout, most: int) -> list[Tensor]:
        count, radius = len(layout.givens), self.path.shape.radius
        context, target = (
            self.path.filled(batch["context"], layout.periodic),
            batch["targets"][:, 0],
        )
        givens = fill_holes(target[:, :count], layout.periodic)
        terms = self.path.terms(context, givens, batch["parameters"][:, 0])
        if self.path.shape.edges:
            arguments = (context, givens, batch["parameters"][:, 0])
            change = (target - context[:, -1])[:, count:]
            self.whole.append(_WholeBatch(arguments, terms.stencil, change))
        scored = (~target[:, count:].isnan()).any(1).nonzero()
        chosen = torch.randperm(len(scored), generator=self.generator)[:most]
        sample, *point = scored[chosen.to(scored.device)].unbind(1)
        self.places.append((sample, *point))
        taps = torch.tensor([*product(range(2 * radius + 1), repeat=layout.rank)]).to(sample.device)
        wide = with_margin(terms.stencil, radius, layout.periodic).movedim(1, -1)
        around = wide[
            (sample[:, None], *(p[:, None] + t for p, t in zip(point, taps.T, strict=True)))
        ]
        return [
            around.mT.flatten(1),
            terms.point.movedim((1, 2), (-2, -1))[(sample, *point)],
            terms.modulators[sample],
            (target - context[:, -1]).movedim(1, -1)[(sample, *point)],
        ]

    def _at_places(self, fields: Iterable[Tensor]) -> Tensor:
        pairs = zip(fields, self.places, strict=True)
        return torch.cat([x.movedim(1, -1)[place] for x, place in pairs]).cpu().nan_to_num()

    def _design(self, channel: int) -> Tensor:
        inputs = torch.cat([self.stencil, self.point[:, channel]], 1)
        return (self.modulators[:, :, None] * inputs[:, None]).flatten(1)

    def fit(self, repeated: bool, corrections: Sequence[Tensor] | None = None) -> Tensor:
        """Sets the path's weights and scales.

        Args:
            repeated: The path will be applied to its own results, and so must be stable.
            corrections: A pretrained network's, for each batch. They join the terms.

        Returns:
            For each predicted channel, the factor that the corrections need from now on.
        """
        path, shape = self.path, self.path.shape
        rms = self.changes.square().nanmean(0).sqrt().nan_to_num()
        # A given that never changes has no scale of change.
        path.change_scale.copy_(torch.where(rms > 0, rms.clamp(min=_LEAST_SCALE), 1.0))
        offered = torch.zeros_like(self.changes[:, shape.givens :])
        if corrections is not None:
            offered = self._at_places(corrections)
        equations = [self._equations(channel, x) for channel, x in enumerate(offered.T)]
        inputs, changes = [b.inputs for b in self.whole], [b.change for b in self.whole]
        edges = [
            EdgeRegression(path, axis, inputs, changes, self.layout.periodic)
            for axis in shape.edges
        ]
        for noise in _ASSUMED_NOISES:
            solutions = (
                self._solved(*one, channel, noise) for channel, one in enumerate(equations)
            )
            tried = torch.stack(list(solutions)).float()
            self._adopt(tried)
            self._fit_edges(edges, noise, corrections, tried[:, -1])
            errors = self.errors().clamp(min=_LEAST_SCALE)
            if noise == _ASSUMED_NOISES[0]:
                affordable = _MOST_COST * errors
            elif (errors / affordable).mean() > 1:
                break
            weights, scale, kept = tried, errors, deepcopy(path.state_dict())
            if not repeated or self._growth() <= _MOST_GROWTH:
                break
        path.load_state_dict(kept)
        path.scale.copy_(scale)
        return weights[:, -1] / scale

    def _adopt(self, weights: Tensor) -> None:
        path, inputs = self.path, self.stencil.shape[1]
        linear = weights[:, :-1].unflatten(1, (1 + len(path.shape.modulators), -1))
        path.stencil.copy_(linear[..., :inputs].reshape(path.stencil.shape))
        path.point.copy_(linear[..., inputs:])

    @torch.no_grad()
    def _fit_edges(
        self,
        edges: Sequence[EdgeRegression],
        noise: float,
        corrections: Sequence[Tensor] | None,
        factors: Tensor,
    ) -> None:
        if not edges:
            return
        self.path.edges.zero_()
        left = [b.change - self.path(*b.arguments, self.layout).change for b in self.whole]
        if corrections is not None:
            strength = per_channel(factors, self.layout.rank).to(left[0])
            left = [x - strength * y for x, y in zip(left, corrections, strict=True)]
        self.path.edges.copy_(torch.stack([edge.solved(left, noise) for edge in edges]))

    def _equations(self, channel: int, offered: Tensor) -> tuple[Tensor, Tensor, int]:
        """The normal equations' two sides, and the number of points."""
        target = self.changes[:, self.path.shape.givens + channel]
        known = ~target.isnan() & self.is_inner
        design = torch.cat([self._design(channel), offered[:, None]], 1)[known].double()
        count = max(len(design), 1)
        return design.T @ design / count, design.T @ target[known].double() / count, count

    def _solved(
        self, gram: Tensor, moments: Tensor, count: int, channel: int, noise: float
    ) -> Tensor:
        taps = self.stencil.shape[1] // self.path.shape.stencil_inputs
        variance = noise**2 * max(1, POINTS_A_WEIGHT * len(gram) / count)
        centre = torch.zeros_like(moments)
        # Noise on the point itself is also part of the change that is to be predicted.
        centre[(self.path.shape.givens + channel) * taps + taps // 2] = variance
        return torch.linalg.solve(gram + variance * torch.eye(len(gram)), moments - centre)

    @torch.no_grad()
    def _growth(self) -> float:
        """By how much a random disturbance grows in a step, once the fastest mode leads."""
        shape, sizes = self.path.shape, []
        frame = torch.randn(1, 1, shape.channels, *shape.size, generator=self.generator)
        frame[:, :, : shape.givens] = 0
        # The second sample is undisturbed, and shows what the path adds in any case.
        context = torch.cat([frame, 0 * frame]).expand(-1, shape.context, *frame.shape[2:])
        context, conditions = context.to(self.conditions.device), torch.cat([self.conditions] * 2)
        for _ in range(_GROWTH_STEPS):
            givens, predicted = context[:, -1].tensor_split([shape.givens], 1)
            predicted = predicted + self.path(context, givens, conditions, self.layout).change
            context = advanced(context, givens, predicted - predicted[1:])
            sizes.append(float(context[0, -1].norm()) + 1e-9)
        return float((sizes[-1] / sizes[-5]) ** 0.25)

    def errors(self) -> Tensor:
        """The root mean square error of the path as it stands, for each predicted channel."""
        weights = torch.cat([self.path.stencil.flatten(2), self.path.point], 2).flatten(1).cpu()
        changes = self.changes[:, self.path.shape.givens :]
        estimates = torch.stack([self._design(c) @ row for c, row in enumerate(weights)], 1)
        if self.path.shape.edges:
            added = (self.path.at_edges(b.inputs, self.layout.periodic) for b in self.whole)
            estimates += self._at_places(map(torch.as_tensor, added))
        return (estimates - changes).square().nanmean(0).sqrt().nan_to_num()
