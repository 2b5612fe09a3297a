"""Small layers that both levels use. Each initialises itself, which `from_pretrained` relies on."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.grid.padding import taken


def _gated(x: Tensor) -> Tensor:
    """Multiplies two halves, as a PDE's terms multiply fields. The tanh keeps its growth linear."""
    value, gate = x.chunk(2, -1)
    return value * gate.tanh()


class ZeroLinear(nn.Linear):
    """Starts at zero, so that the branch that it ends starts as the identity."""

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


class MLP(nn.Module):
    learns_in_bfloat16 = False

    def __init__(self, width: int, gated: bool = False) -> None:
        super().__init__()
        self.activation, hidden = (_gated, width) if gated else (F.gelu, 2 * width)
        self.up, self.down = nn.Linear(width, 2 * width), ZeroLinear(hidden, width)

    def forward(self, x: Tensor, gain: Tensor | None = None) -> Tensor:
        if self.learns_in_bfloat16 and torch.is_grad_enabled():
            with torch.autocast("cpu", torch.bfloat16):
                return self._applied(x, gain).to(x.dtype)
        return self._applied(x, gain)

    def _applied(self, x: Tensor, gain: Tensor | None) -> Tensor:
        if gain is not None and gain.shape[0] == 1:
            # One gain for the whole batch costs less in the weights.
            hidden = F.linear(x, self.up.weight * gain.flatten(), self.up.bias)
        else:
            hidden = self.up(x if gain is None else x * gain)
        return self.down(self.activation(hidden))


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

    def forward(self, names: list[int]) -> Tensor:
        return taken(self.weight, 0, names)
