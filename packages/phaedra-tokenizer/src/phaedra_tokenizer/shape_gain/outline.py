"""What the amplitudes alone say of a field: a smooth base picture, and the size of the rest."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from phaedra_tokenizer.grid import Periodic, extend

FEATURES = 13
REACH = 2
# Stands in where a field has too few patches to show a curvature.
UNKNOWN_ROUGHNESS = 1.0
# The 8 nearest of a 5x5 neighbourhood, ordered so that the reversed list gives their opposites.
_NEIGHBOURS = [6, 7, 8, 11, 13, 16, 17, 18]


class Sketch(NamedTuple):
    """All [B, h, w, ...]. The morphology codes `(patch - base) / gain`."""

    base: Tensor
    gain: Tensor
    features: Tensor


def smoothest_interpolator(patch: int) -> np.ndarray:
    """Weights [25, patch^2] from 5x5 patch means to the points of the middle patch.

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
    return np.kron(middle, middle)


class Outline(nn.Module):
    interpolator: Tensor

    def __init__(self, patch: int) -> None:
        super().__init__()
        self.patch = patch
        self.register_buffer("interpolator", torch.empty(25, patch**2))

    def reset_parameters(self) -> None:
        initialization.copy_(self.interpolator, torch.tensor(smoothest_interpolator(self.patch)))

    def forward(self, means: Tensor, spacing: Tensor, periodic: Periodic) -> Sketch:
        """From the quantised patch means [B, h, w], and the quantiser's step at each."""
        windows = extend(means, REACH, periodic, linear=True).unfold(1, 5, 1).unfold(2, 5, 1)
        differences = windows.flatten(-2) - means[..., None]
        near = differences[..., _NEIGHBOURS]
        curvature = (near + near.flip(-1))[..., :4]
        roughness = F.avg_pool2d(extend(curvature.abs().mean(-1), 1, periodic), 3, 1)
        if max(means.shape[1:]) < 3:
            roughness = roughness.clamp(min=UNKNOWN_ROUGHNESS)
        # Even a flat field leaves the amplitude's rounding error to correct.
        gain = (roughness / 2 + spacing / 4)[..., None]
        features = [torch.asinh(near / gain) / 2, curvature / gain / 3, gain.log() / 2 + 1.5]
        base = means[..., None] + differences @ self.interpolator
        return Sketch(base, gain, torch.cat(features, -1))
