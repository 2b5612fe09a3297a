"""Small layers that both levels use. Each initialises itself, which `from_pretrained` relies on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.padding import taken

# Within this a gated product is exact. Beyond it, it grows only linearly.
GATE_LIMIT = 4.0


class ZeroLinear(nn.Linear):
    """Starts at zero, so that the branch that it ends starts as the identity."""

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


class MLP(nn.Module):
    """A gated one multiplies two halves, as a PDE's terms multiply fields."""

    learns_in_bfloat16 = False

    def __init__(self, width: int, gated: bool = False) -> None:
        super().__init__()
        self.gated, hidden = gated, width if gated else 2 * width
        self.up, self.down = nn.Linear(width, 2 * width), ZeroLinear(hidden, width)

    def forward(self, x: Tensor, gain: Tensor | None = None) -> Tensor:
        if self.learns_in_bfloat16 and torch.is_grad_enabled():
            with torch.autocast("cpu", torch.bfloat16):
                return self._applied(x, gain).to(x.dtype)
        return self._applied(x, gain)

    def _applied(self, x: Tensor, gain: Tensor | None) -> Tensor:
        # One gain for the whole batch costs less in the weights.
        if gain is not None and gain.shape[0] != 1:
            x, gain = x * gain, None
        # On a plain matrix, ONNX runtimes fuse a product with its bias and activation.
        rows = x.flatten(0, -2)
        if self.gated:
            value, gate = (torch.addmm(bias, rows, weight) for weight, bias in self._up(gain))
            hidden = value * F.hardtanh(gate, -GATE_LIMIT, GATE_LIMIT)
        elif gain is None:
            hidden = F.gelu(self.up(rows))
        else:
            [(weight, bias)] = self._up(gain)
            hidden = F.gelu(torch.addmm(bias, rows, weight))
        return self.down(hidden).view(x.shape)

    @derived
    def _up(self, gain: Tensor | None) -> list[tuple[Tensor, Tensor]]:
        """A matrix and a bias for each half, since the gate is much faster on whole rows."""
        weight, parts = self.up.weight, 1 + self.gated
        weight = weight if gain is None else weight * gain.flatten()
        return list(zip(weight.T.chunk(parts, 1), self.up.bias.chunk(parts), strict=True))


def within_radius(x: Tensor, radius: float) -> Tensor:
    """Leaves small vectors as they are, and keeps the root mean square of any below `radius`."""
    return x * torch.rsqrt(1 + x.square().mean(-1, keepdim=True) / radius**2)


def learn_in_bfloat16(network: nn.Module, wanted: bool) -> None:
    """On a CPU, and only in its MLPs: the fields and the layers' sums need all their digits."""
    for module in network.modules():
        if isinstance(module, MLP):
            module.learns_in_bfloat16 = wanted


class NameEmbedding(nn.Module):
    """A matrix for each name: all that tells one variable from another."""

    def __init__(self, names: int, inputs: int, outputs: int, spread: float) -> None:
        super().__init__()
        self.spread, self.weight = spread, nn.Parameter(torch.empty(names, inputs, outputs))

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.weight, -self.spread, self.spread)

    def forward(self, names: Sequence[int]) -> Tensor:
        return taken(self.weight, 0, names)
