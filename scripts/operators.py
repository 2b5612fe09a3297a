"""The surrogate's peers, which work on raw fields: neuraloperator's FNO and a patch network."""

import time
from itertools import count

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from phaedra_ar import PhaedraARConfig
from phaedra_ar.frame import FrameTransformer
from phaedra_ar.layers import ZeroLinear
from phaedra_data.sampling.mixture import Mixture
from phaedra_stack.training.loop import DECAYING_SHARE, WARMUP_STEPS
from phaedra_stack.training.muon import MuonAdam
from phaedra_stack.training.sequences import CONTEXT_NOISE

PATCH, BATCH = 4, 2
# Near the mean, an amplitude level is 20 / 1023 standard deviations.
NOISE = CONTEXT_NOISE * 20 / 1023


class Operator(nn.Module):
    """Predicts the change of standardised, periodic fields [B, C, H, W] over one step."""

    def __init__(self, variables: int) -> None:
        from neuralop.models import FNO

        super().__init__()
        # Of the sizes that ten minutes can train. Rolled fields have no use for positions.
        self.fno = FNO((32, 32), variables, variables, 24, positional_embedding=None)

    def forward(self, fields: Tensor) -> Tensor:
        return fields + 0.3 * self.fno(fields)

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), rate, (0.9, 0.99), weight_decay=1e-4)


class PatchNetwork(nn.Module):
    """The GPT's own frame level on 4x4 patches: it shows what tokens cost or gain."""

    def __init__(self, variables: int) -> None:
        super().__init__()
        config, points = PhaedraARConfig(), variables * PATCH**2
        self.stem, self.frame = nn.Linear(points, config.hidden_size), FrameTransformer(config)
        self.head = ZeroLinear(config.hidden_size, points)
        for module in self.modules():
            getattr(module, "reset_parameters", lambda: None)()

    def forward(self, fields: Tensor) -> Tensor:
        patches = rearrange(fields, "B C (h a) (w b) -> B 1 h w (C a b)", a=PATCH, b=PATCH)
        change = self.head(self.frame(self.stem(patches), (True, True)))
        return fields + 0.3 * rearrange(
            change, "B h w (C a b) -> B C (h a) (w b)", a=PATCH, b=PATCH
        )

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        return MuonAdam(self, rate * 10 / 3, rate)


class Peer:
    """A network trained on runs [N, T, C, H, W], with the GPT's schedule, batch and rolls.

    If `noisy`, its inputs' patch means get the noise that the GPT's amplitudes do.
    """

    def __init__(
        self,
        kind: type[Operator | PatchNetwork],
        runs: np.ndarray,
        rate: float,
        minutes: float,
        noisy: bool,
    ) -> None:
        torch.manual_seed(0)
        self.network, data = kind(runs.shape[2]), torch.from_numpy(runs)
        self.std, self.mean = (x[:, None, None] for x in torch.std_mean(data, (0, 1, 3, 4)))
        optimizer, pairs = self.network.optimizer(rate), runs.shape[1] - 1
        peaks = [group["lr"] for group in optimizer.param_groups]
        order, started = Mixture([len(runs) * pairs], None, 0), time.perf_counter()
        for self.steps in count():
            if (left := 1 - (time.perf_counter() - started) / (60 * minutes)) <= 0:
                break
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * min((self.steps + 1) / WARMUP_STEPS, 1, left / DECAYING_SHARE)
            places = (divmod(order[self.steps * BATCH + i][1], pairs) for i in range(BATCH))
            batch = torch.stack([_rolled(data[run, t : t + 2]) for run, t in places])
            before, after = ((batch - self.mean) / self.std).unbind(1)
            if noisy:
                noise = NOISE * torch.randn_like(before[..., ::PATCH, ::PATCH])
                before = before + noise.repeat_interleave(PATCH, 2).repeat_interleave(PATCH, 3)
            (self.network(before) - after).abs().mean().backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def forecast(self, start: np.ndarray, steps: int) -> np.ndarray:
        """[N, C, H, W] to [N, steps, C, H, W]."""
        frames = [(torch.from_numpy(start) - self.mean) / self.std]
        for _ in range(steps):
            frames.append(self.network(frames[-1]))
        return (torch.stack(frames[1:], 1) * self.std + self.mean).numpy()


def _rolled(fields: Tensor) -> Tensor:
    shifts = [PATCH * int(torch.randint(n // PATCH, ())) for n in fields.shape[-2:]]
    return fields.roll(shifts, (-2, -1))
