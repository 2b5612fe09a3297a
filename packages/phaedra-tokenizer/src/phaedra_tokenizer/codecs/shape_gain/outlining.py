"""What the amplitudes alone say of a field: a smooth base picture, and the size of the rest."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import initialization

from phaedra_tokenizer.codecs.fsq import constant
from phaedra_tokenizer.grid import Periodic, extend, local_mean, plane_shape

REACH = 2
# Stands in where a field has too few patches to show a curvature.
UNKNOWN_ROUGHNESS = 1.0
# The nearest sites of a window of 5 or 5x5. The reversed list gives their opposites.
_NEIGHBOURS = {1: (1, 3), 2: (6, 7, 8, 11, 13, 16, 17, 18)}


class Outline(NamedTuple):
    """All [B, h, w, ...]. The morphology codes `(patch - base) / gain`."""

    base: Tensor
    gain: Tensor
    features: Tensor


def smoothest_interpolator(patch: int, rank: int = 2) -> np.ndarray:
    """Weights [5^rank, patch^rank] from a window of patch means to the points of the middle patch.

    Along each axis this is the spline of least curvature with the given means, and it is exact
    for quadratics. Bicubic weights leave a ripple even on a plane.
    """
    x = (np.arange(5 * patch) + 0.5) / patch - 2.5
    average = np.kron(np.eye(5), np.full(patch, 1 / patch))
    kernel, trend = abs(x[:, None] - x) ** 3, np.vander(x, 3)
    system = np.block(
        [[average @ kernel @ average.T, average @ trend], [(average @ trend).T, np.zeros((3, 3))]]
    )
    weights = np.linalg.solve(system, np.vstack([average @ kernel, trend.T]))
    middle = weights[:5, 2 * patch : 3 * patch]
    return np.kron(middle, middle) if rank == 2 else middle


def squashed(x: Tensor, limit: float) -> Tensor:
    """Shortens each vector [..., d] to a root mean square below `limit`, in the same direction."""
    return x * (1 + x.square().mean(-1, keepdim=True) / limit**2).rsqrt()


class Outliner(nn.Module):
    """Its features are of the eight nearest sites."""

    interpolator: Tensor

    def __init__(self, patch: int, rank: int) -> None:
        super().__init__()
        self.patch, self.rank, self.feature_count = patch, rank, 13
        self.register_buffer("interpolator", torch.empty(5**rank, patch**rank))

    def reset_parameters(self) -> None:
        weights = smoothest_interpolator(self.patch, self.rank)
        initialization.copy_(self.interpolator, torch.tensor(weights, dtype=torch.float32))

    def forward(self, means: Tensor, spacing: Tensor, periodic: Periodic) -> Outline:
        """From the quantised patch means [B, h, w], and the quantiser's step at each."""
        rows, columns = plane_shape(5, self.rank)
        wide = extend(means, REACH, periodic, linear=True, rank=self.rank)
        differences = wide.unfold(1, rows, 1).unfold(2, columns, 1).flatten(-2) - means[..., None]
        near = differences[..., constant(_NEIGHBOURS[self.rank], means.device)]
        curvature = (near + near.flip(-1))[..., : near.shape[-1] // 2]
        roughness = local_mean(curvature.abs().mean(-1), periodic, self.rank)
        if max(means.shape[1:]) < 3:
            roughness = roughness.clamp(min=UNKNOWN_ROUGHNESS)
        # Even a flat field leaves the amplitude's rounding error to correct.
        gain = (roughness / 2 + spacing / 4)[..., None]
        features = self._features(differences, near, curvature, gain, spacing[..., None])
        base = means[..., None] + differences @ self.interpolator
        return Outline(base, gain, torch.cat([*features, gain.log() / 2 + 1.5], -1))

    def _features(
        self, differences: Tensor, near: Tensor, curvature: Tensor, gain: Tensor, spacing: Tensor
    ) -> list[Tensor]:
        return [torch.asinh(near / gain) / 2, curvature / gain / 3]


class WideOutliner(Outliner):
    """Its features are of the whole window: the slopes, and how each site departs from them."""

    departures: Tensor
    slopes: Tensor

    def __init__(self, patch: int, rank: int) -> None:
        super().__init__(patch, rank)
        self.feature_count = 5**rank - 1 + rank + 2
        self.register_buffer("departures", torch.empty(5**rank, 5**rank - 1))
        self.register_buffer("slopes", torch.empty(5**rank, rank))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        offsets = np.indices((5,) * self.rank).reshape(self.rank, -1).T - REACH
        distances = (offsets**2).sum(1)
        slopes = offsets * (distances == 1)[:, None] / 2
        departures = (np.eye(len(offsets)) - slopes @ offsets.T)[:, distances > 0]
        departures /= 1.5 * distances[distances > 0] ** 0.5
        for buffer, values in ((self.departures, departures), (self.slopes, slopes)):
            initialization.copy_(buffer, torch.tensor(values, dtype=torch.float32))

    def _features(
        self, differences: Tensor, near: Tensor, curvature: Tensor, gain: Tensor, spacing: Tensor
    ) -> list[Tensor]:
        relative = differences / gain
        departures, slopes = relative @ self.departures, relative @ self.slopes
        return [squashed(departures, 3), squashed(slopes / 2, 2), spacing / gain / 2]
