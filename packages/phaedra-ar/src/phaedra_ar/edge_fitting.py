"""Sets a linear path's edge stencils by least squares, on what its inner stencil leaves."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.networks.edges import both_ends, strips
from phaedra_ar.networks.linear import LinearPath

# With fewer points than this for each weight, a stencil's ridge grows in proportion.
POINTS_A_WEIGHT = 100


class EdgeRegression:
    """Of one axis. `inputs` and `targets` are [B, inputs or predicted, *grid], one a batch."""

    def __init__(
        self,
        path: LinearPath,
        axis: int,
        inputs: Sequence[Tensor],
        targets: Sequence[Tensor],
        periodic: Sequence[bool],
    ) -> None:
        self.path, self.axis, radius = path, axis, path.shape.radius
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
        shape = self.path.shape
        others = [axis for axis in range(len(shape.size)) if axis != self.axis]
        for dim, axis in enumerate(others, 4):
            if axis in shape.edges:
                ends = ends.narrow(dim, shape.radius, ends.shape[dim] - 2 * shape.radius)
        by_side = ends.flatten(2, 3).movedim(2, 2 + len(others)).transpose(0, 1)
        return by_side.flatten(2 + len(others)).flatten(1, -2)

    def _at_edges(self, fields: Sequence[Tensor]) -> Tensor:
        ends = [both_ends(one, self.axis, self.path.shape.radius) for one in fields]
        return self._by_point(torch.cat(ends).cpu().double())

    def solved(self, residuals: Sequence[Tensor], noise: float) -> Tensor:
        """The weights. White `noise` is assumed on the input, of the inner stencil's too."""
        moments = (self._at_edges(residuals).nan_to_num() * self.known).mT @ self.design
        count, inner = self.design.shape[-1], self._inner_response()
        ridge = noise**2 * (POINTS_A_WEIGHT * count / self.counts).clamp(min=1)
        weights = torch.linalg.solve(
            self.grams + ridge[..., None] * torch.eye(count),
            moments / self.counts - noise**2 * inner.reshape_as(moments),
        )
        return weights.view_as(inner)

    def _inner_response(self) -> Tensor:
        """The new frame by the inner stencil alone, which repeats the edge, as edge weights."""
        shape, radius = self.path.shape, self.path.shape.radius
        stencil = self.path.stencil[:, 0].cpu().double()
        for channel, weights in enumerate(stencil):
            weights[(shape.givens + channel, *[radius] * len(shape.size))] += 1
        places = torch.arange(radius)[:, None] + torch.arange(-radius, radius + 1)
        reads = F.one_hot(places.clamp(min=0), 2 * radius).double()
        across = stencil.movedim(2 + self.axis, 2)
        return torch.einsum("scit...,dtw->scdiw...", torch.stack([across, across.flip(2)]), reads)
