"""The paper's Table 7: AdEMAMix, with a moving average of the weights."""

from typing import Any

import torch
from pytorch_optimizer import AdEMAMix
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

WARMUP_STEPS = 250
EMA_DECAY = 0.999


class AveragedAdEMAMix(AdEMAMix):
    """The averages are optimiser state, so checkpoints and sharding handle them with the rest."""

    def __init__(self, model: nn.Module, rate: float) -> None:
        super().__init__(
            model.parameters(),
            rate,
            betas=(0.5, 0.9, 0.99),
            alpha=2.0,
            weight_decay=0.01,
            weight_decouple=True,
            t_alpha_beta3=WARMUP_STEPS,
        )

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        super().step()
        for group in self.param_groups:
            # A short run would otherwise end near its first weights.
            decay = min(EMA_DECAY, (1 + group["step"]) / (10 + group["step"]))
            weights = [p for p in group["params"] if p.grad is not None]
            for p in (p for p in weights if "average" not in self.state[p]):
                self.state[p]["average"] = p.detach().clone()
            if weights:
                averages = [self.state[p]["average"] for p in weights]
                get_ema_multi_avg_fn(decay)(averages, weights, None)

    @torch.no_grad()
    def adopt_averages(self) -> None:
        for p, state in self.state.items():
            p.copy_(state.get("average", p))
