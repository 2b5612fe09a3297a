"""The quantisers of a patch's mean, in standard deviations."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from phaedra_tokenizer.codecs.fsq import ScalarQuantizer


@dataclass(frozen=True)
class Amplitudes(ABC):
    levels: int
    scale: float

    @property
    @abstractmethod
    def limit(self) -> float:
        """The largest mean that the ids hold."""

    @abstractmethod
    def ids(self, means: Tensor) -> Tensor: ...

    @abstractmethod
    def means(self, ids: Tensor) -> Tensor:
        """Of [..., 1], which need not be whole numbers."""

    @cache  # noqa: B019
    def cells(self, device: torch.device) -> Tensor:
        """The centre and the width of each id's cell, [levels, 2]."""
        with torch.inference_mode(False):
            ids = torch.arange(float(self.levels))[:, None]
            centre, below, above = (self.means(ids + shift) for shift in (0, -0.5, 0.5))
            return torch.cat([centre, (above - below).clamp(min=1e-3)], 1).to(device)


class TanhAmplitudes(Amplitudes):
    """The paper's. Seven in ten of its levels lie beyond three deviations."""

    @property
    def limit(self) -> float:
        return math.atanh(1 - 2 / self.levels) / self.scale

    def ids(self, means: Tensor) -> Tensor:
        return ScalarQuantizer([self.levels], self.scale).digits(means[..., None])[..., 0].long()

    def means(self, ids: Tensor) -> Tensor:
        return ScalarQuantizer([self.levels], self.scale).latents(ids)


class SinhAmplitudes(Amplitudes):
    """Even steps out to about `1 / scale`, and steps in proportion to the mean beyond."""

    limit = 31.0

    @property
    def _step(self) -> float:
        return math.asinh(self.limit * self.scale) / (self.levels / 2 - 0.5)

    def ids(self, means: Tensor) -> Tensor:
        steps = (self.scale * means.float()).asinh() / self._step
        return (steps.round().long() + self.levels // 2).clamp(0, self.levels - 1)

    def means(self, ids: Tensor) -> Tensor:
        return ((ids - self.levels // 2) * self._step).sinh() / self.scale
