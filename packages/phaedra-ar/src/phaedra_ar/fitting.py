"""Sets a linear path's weights, normals and scales from examples, by least squares."""

from collections.abc import Iterable, Sequence
from itertools import product

import torch
from torch import Tensor

from phaedra_ar.grids import fill_holes, with_margin
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.losses import Examples
from phaedra_ar.networks.linear import LinearPath

FITTED_POINTS = 2**16
# In deviations. The stencil is fitted as if its input had white noise of this size, so that it
# damps the wavenumbers that the data lack.
_ASSUMED_NOISE = 3e-3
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
        self.places: list[tuple[Tensor, ...]] = []
        columns = [self._sampled(batch, layout, points // len(batches) + 1) for batch in batches]
        joined = (torch.cat(parts).cpu() for parts in zip(*columns, strict=True))
        self.stencil, self.point, self.modulators, self.changes = joined

    def _sampled(self, batch: Examples, layout: SequenceLayout, most: int) -> list[Tensor]:
        count, radius = len(layout.givens), self.path.shape.radius
        context, target = fill_holes(batch["context"], layout.periodic), batch["targets"][:, 0]
        givens = fill_holes(target[:, :count], layout.periodic)
        terms = self.path.terms(context, givens, batch["parameters"][:, 0])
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

    def _design(self, channel: int) -> Tensor:
        inputs = torch.cat([self.stencil, self.point[:, channel]], 1)
        return (self.modulators[:, :, None] * inputs[:, None]).flatten(1)

    def fit(self, corrections: Sequence[Tensor] | None = None) -> Tensor:
        """Sets the path's weights and scales.

        Args:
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
            pairs = zip(corrections, self.places, strict=True)
            offered = torch.cat([x.movedim(1, -1)[place] for x, place in pairs]).cpu().nan_to_num()
        factors = torch.zeros(len(path.scale))
        for channel in range(len(path.scale)):
            target = self.changes[:, shape.givens + channel]
            known = ~target.isnan()
            design = torch.cat([self._design(channel), offered[:, channel, None]], 1)[known]
            weights = self._solved(design.double(), target[known].double(), channel).float()
            linear = weights[:-1].view(1 + len(shape.modulators), -1)
            path.stencil[channel] = linear[:, : self.stencil.shape[1]].view_as(
                path.stencil[channel]
            )
            path.point[channel] = linear[:, self.stencil.shape[1] :]
            left = (target[known] - design[:, :-1] @ weights[:-1]).square().mean().sqrt()
            path.scale[channel] = scale = max(float(left.nan_to_num()), _LEAST_SCALE)
            factors[channel] = weights[-1] / scale
        return factors

    def _solved(self, design: Tensor, target: Tensor, channel: int) -> Tensor:
        count, taps = max(len(design), 1), self.stencil.shape[1] // self.path.shape.stencil_inputs
        gram, moments = design.T @ design / count, design.T @ target / count
        # Few points for each weight call for more.
        noise = _ASSUMED_NOISE**2 * max(1, 100 * len(gram) / count)
        # Noise on the point itself is also part of the change that is to be predicted.
        moments[(self.path.shape.givens + channel) * taps + taps // 2] -= noise
        return torch.linalg.solve(gram + noise * torch.eye(len(gram)), moments)

    def errors(self) -> Tensor:
        """The root mean square error of the path as it stands, for each predicted channel."""
        weights = torch.cat([self.path.stencil.flatten(2), self.path.point], 2).flatten(1).cpu()
        changes = self.changes[:, self.path.shape.givens :]
        estimates = torch.stack([self._design(c) @ row for c, row in enumerate(weights)], 1)
        return (estimates - changes).square().nanmean(0).sqrt().nan_to_num()
