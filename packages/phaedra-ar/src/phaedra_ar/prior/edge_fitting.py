"""Sets a prior's edge stencils by ridge regression, on what its inner stencil leaves."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.prior.edges import both_ends, strips
from phaedra_ar.prior.ridge import NormalEquations
from phaedra_ar.prior.stencil import LinearPrior


class EdgeRegression:
    """Fits the stencils of the points beside the two edges of one axis.

    Each of the `inputs` and `targets` is one batch, [B, inputs or predicted, *grid].
    """

    def __init__(
        self,
        prior: LinearPrior,
        axis: int,
        inputs: Sequence[Tensor],
        targets: Sequence[Tensor],
        periodic: Sequence[bool],
    ) -> None:
        self.prior, self.axis, radius = prior, axis, prior.shape.radius
        read = torch.cat([strips(one, axis, radius, periodic) for one in inputs]).cpu().double()
        for dim in range(4, 3 + len(periodic)):
            read = read.unfold(dim, 2 * radius + 1, 1)
        self.design = self._by_point(read)
        self.known = ~self._at_edges(targets).isnan()
        self.counts = self.known.sum(1).clamp(min=1)[..., None]
        grams = []
        for design, known in zip(self.design, self.known, strict=True):
            whole, holes = design.T @ design, (design[~column] for column in known.T)
            grams.append(torch.stack([whole - rows.T @ rows for rows in holes]))
        self.grams = torch.stack(grams) / self.counts[..., None]

    def _by_point(self, ends: Tensor) -> Tensor:
        """[sides, points along the edge, values], without the corners that two axes share."""
        shape = self.prior.shape
        others = [axis for axis in range(len(shape.size)) if axis != self.axis]
        for dim, axis in enumerate(others, 4):
            if axis in shape.edges:
                ends = ends.narrow(dim, shape.radius, ends.shape[dim] - 2 * shape.radius)
        by_side = ends.flatten(2, 3).movedim(2, 2 + len(others)).transpose(0, 1)
        return by_side.flatten(2 + len(others)).flatten(1, -2)

    def _at_edges(self, fields: Sequence[Tensor]) -> Tensor:
        ends = [both_ends(one, self.axis, self.prior.shape.radius) for one in fields]
        return self._by_point(torch.cat(ends).cpu().double())

    def solved(self, residuals: Sequence[Tensor], noise: float) -> Tensor:
        """The weights. With much `noise` on the input, they cancel the inner stencil's."""
        moments = (self._at_edges(residuals).nan_to_num() * self.known).mT @ self.design
        inner, counts = self._inner_response(), self.counts[..., None]
        equations = NormalEquations(self.grams, moments[..., None] / counts, counts)
        return equations.solve(noise, -inner.reshape_as(equations.moments)).view_as(inner)

    def _inner_response(self) -> Tensor:
        """The new frame by the inner stencil alone, which repeats the edge, as edge weights."""
        shape, radius = self.prior.shape, self.prior.shape.radius
        stencil = self.prior.stencil[:, 0].cpu().double()
        for channel, weights in enumerate(stencil):
            weights[(shape.givens + channel, *[radius] * len(shape.size))] += 1
        places = torch.arange(radius)[:, None] + torch.arange(-radius, radius + 1)
        reads = F.one_hot(places.clamp(min=0), 2 * radius).double()
        across = stencil.movedim(2 + self.axis, 2)
        return torch.einsum("scit...,dtw->scdiw...", torch.stack([across, across.flip(2)]), reads)
