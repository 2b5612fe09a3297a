"""Sets each point's mean, its daily and yearly cycles, and its response to the forcings."""

from collections.abc import Iterable

import torch
from torch import Tensor

from phaedra_ar.batch import Batch
from phaedra_ar.grid.holes import fill_holes
from phaedra_ar.prior.ridge import NormalEquations
from phaedra_ar.prior.stencil import LinearPrior

# The penalty only settles what the frames' times leave open.
_ASSUMED_NOISE = 0.03


@torch.no_grad()
def fit_climatology(
    prior: LinearPrior, batches: Iterable[Batch], count: int, in_time: bool
) -> None:
    """The batches hold `count` examples in the order of time.

    A few years of weather leave noise in each harmonic. So the two halves of the examples are also
    fitted apart, and a harmonic keeps only the share of itself on which they agree. A map keeps
    all, since its variables share that noise and it learns from their difference.
    """
    grams: list[Tensor] = [torch.zeros(())] * 2
    moments, seen = list(grams), 0
    for batch in batches:
        frames = torch.cat([batch.context[:, -1:], batch.targets[:, :1]], 1)[:, -1 - in_time :]
        frames = fill_holes(frames, batch.layout.periodic) if batch.has_holes else frames
        basis = prior.climatology_basis(batch.parameters[:, 0], frames.shape[1])
        early = max(0, count // 2 - seen)
        for half, rows in enumerate((slice(early), slice(early, None))):
            design, fields = (x[rows].flatten(0, 1).flatten(1).cpu() for x in (basis, frames))
            grams[half] = grams[half] + (design.T @ design).double()
            moments[half] = moments[half] + (design.T @ fields).double()
        seen += len(frames)
    weights = _solved(grams[0] + grams[1], moments[0] + moments[1], prior)
    if harmonics := prior.shape.harmonic_terms * in_time:
        a, b = (_solved(*one, prior)[1 : 1 + harmonics] for one in zip(grams, moments, strict=True))
        agreement = (a * b).sum(-1) / ((a + b) / 2).square().sum(-1)
        weights[1 : 1 + harmonics] *= agreement.nan_to_num().clamp(0, 1)[..., None]
    prior.normals.copy_(weights.view_as(prior.normals))


def _solved(gram: Tensor, moments: Tensor, prior: LinearPrior) -> Tensor:
    """[terms, C, points]. The first entry of `gram` counts the frames."""
    frames = gram[0, 0].clamp(min=1)
    # The mean needs no penalty, which would draw it to that of the whole grid.
    scales = torch.ones(len(gram), 1, dtype=gram.dtype).index_fill(0, torch.tensor(0), 100)
    equations = NormalEquations(scales * gram * scales.T / frames, scales * moments / frames, 1)
    weights = scales * equations.solve(_ASSUMED_NOISE, samples_a_weight=0)
    return weights.unflatten(1, (prior.shape.channels, -1))
