"""The prior's reaction term: a small network of each point's own values and their curvature.

A stiff reaction turns a smooth start into a sharp front within one step. The frame transformer
would have to learn that once for each place in a patch, from the few first steps of the runs.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from phaedra_ar.grid.holes import laplacian
from phaedra_ar.grid.padding import extended, per_channel

WIDTH = 32
# The weight of the error without the linear terms. It keeps the two from cancelling each other.
_OWN_SHARE = 0.1


class Reaction(nn.Module):
    """Its weights are buffers, as all of a prior's are. Each matrix has its bias as a last row."""

    def __init__(self, channels: int, predicted: int, modulators: int) -> None:
        super().__init__()
        sizes = (2 * channels + modulators, WIDTH, WIDTH, predicted)
        for layer in range(3):
            self.register_buffer(f"layer{layer}", torch.zeros(sizes[layer] + 1, sizes[layer + 1]))

    @staticmethod
    def inputs(frame: Tensor, modulators: Tensor, periodic: Sequence[bool]) -> Tensor:
        """[B, *grid, inputs], from a frame and the prior's `modulators` after their leading one.

        The frame is smoothed, since only the stencil knows to damp the shortest waves.
        """
        for dim, wraps in enumerate(periodic, 2):
            wide, size = extended(frame, dim, 1, 1, wraps), frame.shape[dim]
            frame = (wide.narrow(dim, 0, size) + wide.narrow(dim, 2, size)) / 4 + frame / 2
        told = per_channel(modulators[:, 1:], len(periodic)).expand(-1, -1, *frame.shape[2:])
        return torch.cat([frame, laplacian(frame, periodic), told], 1).movedim(1, -1)

    def forward(self, inputs: Tensor) -> Tensor:
        return applied(list(self.buffers()), inputs.flatten(0, -2)).unflatten(0, inputs.shape[:-1])


def applied(layers: Sequence[Tensor], x: Tensor) -> Tensor:
    """The result is bounded, however far the inputs lie from the training data."""
    for number, layer in enumerate(layers):
        x = torch.addmm(layer[-1], x.tanh() if number else x, layer[:-1])
    return x


@torch.enable_grad()
def fitted_layers(
    inputs: Tensor, changes: Tensor, linear: Tensor, trial_steps: int, steps: int, needed: float
) -> list[Tensor] | None:
    """Fits what the `linear` terms cannot, by L-BFGS with their best weights projected out.

    It gives up if the error after `trial_steps` is above the share `needed` of theirs alone.
    """
    generator, gram = torch.Generator().manual_seed(0), linear.double().T @ linear.double()
    factor = torch.linalg.cholesky(gram + 1e-5 * len(linear) * torch.eye(len(gram)))
    basis = torch.linalg.solve_triangular(factor, linear.double().T, upper=False).float()
    std, mean = torch.std_mean(inputs, 0)
    std = std.clamp(min=1e-3)
    standard, sizes = (inputs - mean) / std, (inputs.shape[1], WIDTH, WIDTH, changes.shape[1])

    def left(values: Tensor) -> Tensor:
        return values - basis.T @ (basis @ values)

    scale = left(changes).square().mean(0).sqrt().clamp(min=1e-6)
    whole = (changes / scale).square().mean()
    layers = [torch.randn(a + 1, b, generator=generator) / a**0.5 for a, b in pairwise(sizes)]
    layers[-1].zero_()
    optimizer = torch.optim.LBFGS(
        [x.requires_grad_() for x in layers], history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        errors = changes / scale - applied(layers, standard)
        value = left(errors).square().mean() + _OWN_SHARE * errors.square().mean() / whole
        value.backward()
        return value

    for count in (trial_steps, steps):
        optimizer.param_groups[0] |= {"max_iter": count, "max_eval": 2 * count}
        optimizer.step(loss)
        if not loss() < needed**2:
            return None
    first, second, last = (x.detach() for x in layers)
    weights = first[:-1] / std[:, None]
    return [torch.cat([weights, first[-1:] - mean @ weights]), second, last * scale]
