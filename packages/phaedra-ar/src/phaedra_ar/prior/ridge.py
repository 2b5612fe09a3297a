"""Ridge regression, which fits every part of the prior."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class NormalEquations:
    """The means X'X / n [..., terms, terms] and X'y / n [..., terms, outputs] over n `samples`."""

    gram: Tensor
    moments: Tensor
    samples: Tensor | int

    @classmethod
    def of(cls, design: Tensor, targets: Tensor) -> "NormalEquations":
        """From X [..., n, terms] and y [..., n, outputs]. Stencils need float64's digits."""
        design, samples = design.double(), max(design.shape[-2], 1)
        return cls(design.mT @ design / samples, design.mT @ targets.double() / samples, samples)

    def solve(
        self, noise: Tensor | float, towards: Tensor | float = 0.0, samples_a_weight: float = 100
    ) -> Tensor:
        """The weights w that minimise mean((X w - y)^2) + noise^2 |w - towards|^2.

        That is the best fit if the inputs have white `noise`. Where there are fewer than
        `samples_a_weight` samples for each weight, a further penalty draws the weights to zero.
        """
        terms = self.gram.shape[-1]
        scarcity = samples_a_weight * terms / self.gram.new_ones(()) / self.samples
        penalty = noise**2 * scarcity.clamp(min=1)
        identity = torch.eye(terms, dtype=self.gram.dtype, device=self.gram.device)
        # Unlike `solve`, this does not wait for the device to report on its success.
        factor, _ = torch.linalg.cholesky_ex(self.gram + penalty * identity)
        return torch.cholesky_solve(self.moments + noise**2 * towards, factor)
