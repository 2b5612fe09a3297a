"""Muon for the hidden matrices and Adam for everything else, as one optimiser."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.optim.adam import adam

from phaedra_ar.blocks.fourier import FourierFilter

MOMENTUM = 0.95
WEIGHT_DECAY = 0.02


class MuonAdam(torch.optim.Optimizer):
    """Works in float32: `torch.optim.Muon` uses bfloat16, which most CPUs only emulate.

    The hidden matrices are those of the linear layers inside modules named `...blocks`, or
    `layers` in a stock language model.
    """

    def __init__(
        self, model: nn.Module, matrix_rate: float, rate: float, filter_decay: float = 0.0
    ) -> None:
        hidden = {
            module.weight: None
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear) and ("blocks" in name or "layers" in name)
        }
        rest = [p for p in model.parameters() if p not in hidden]
        groups = [{"params": rest, "lr": rate}, {"params": list(hidden), "lr": matrix_rate}]
        super().__init__(groups, {"lr": rate})
        self.filters = [part.table for part in model.modules() if isinstance(part, FourierFilter)]
        self.filter_decay = filter_decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for update, group in zip((self._adam, self._muon), self.param_groups, strict=True):
            if learning := [p for p in group["params"] if p.grad is not None]:
                update(learning, group["lr"])
        for table in self.filters if self.filter_decay else ():
            table.mul_(math.exp(-self.filter_decay * self.param_groups[0]["lr"]))

    def _adam(self, parameters: list[Any], rate: float) -> None:
        for p in parameters:
            if not self.state[p]:
                moments = {"mean": torch.zeros_like(p), "square": torch.zeros_like(p)}
                self.state[p] = moments | {"step": torch.zeros(())}
        means, squares, steps = (
            [self.state[p][key] for p in parameters] for key in ("mean", "square", "step")
        )
        adam(
            *(parameters, [p.grad for p in parameters], means, squares, [], steps),
            foreach=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, parameters: list[Any], rate: float) -> None:
        by_shape = defaultdict(list)
        for p in parameters:
            if not self.state[p]:
                self.state[p] = {"momentum": torch.zeros_like(p)}
            by_shape[p.shape].append(p)
        for (rows, columns), alike in by_shape.items():
            gradients, momenta = [p.grad for p in alike], [self.state[p]["momentum"] for p in alike]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            updates = torch._foreach_lerp(gradients, momenta, MOMENTUM)
            # Under FSDP each process holds some rows, and the iteration needs all of them.
            whole = [x.full_tensor() if isinstance(x, DTensor) else x for x in updates]
            directions = [
                distribute_tensor(x, p.device_mesh, p.placements, src_data_rank=None)
                if isinstance(p, DTensor)
                else x
                for p, x in zip(alike, _orthogonalised(torch.stack(whole)), strict=True)
            ]
            torch._foreach_mul_(alike, 1 - WEIGHT_DECAY * rate)
            torch._foreach_sub_(alike, directions, alpha=rate * max(1, rows / columns) ** 0.5)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near one."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x
