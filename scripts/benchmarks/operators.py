"""The surrogate's peers, which work on raw fields: neuraloperator's FNO and a patch network."""

import time
from collections.abc import Sequence
from itertools import count

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from phaedra_ar import PhaedraARConfig
from phaedra_ar.blocks.frame import FrameTransformer
from phaedra_ar.blocks.layers import ZeroLinear, learn_in_bfloat16
from phaedra_data.sampling.mixture import Mixture
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_stack.runtime import has_bfloat16_cpu
from phaedra_stack.training.data.batches import ROLLOUT_STEPS, ROLLOUTS_FROM, batch_size_for
from phaedra_stack.training.engine.loop import DECAYING_SHARE, WARMUP_STEPS
from phaedra_stack.training.engine.muon import MuonAdam

PATCH = 4


class Operator(nn.Module):
    """Of standardised fields [B, C, H, W]: their change over one step, or a steady solution."""

    def __init__(self, variables: int, steady: bool = False) -> None:
        from neuralop.models import FNO

        super().__init__()
        # Of the sizes that minutes can train. Rolled fields have no use for positions.
        walls = {"domain_padding": 0.125} if steady else {"positional_embedding": None}
        modes = (16, 16) if steady else (32, 32)
        self.steady, self.fno = steady, FNO(modes, variables, variables, 24, **walls)

    def forward(self, fields: Tensor) -> Tensor:
        return self.fno(fields) if self.steady else fields + 0.3 * self.fno(fields)

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), rate, (0.9, 0.99), weight_decay=1e-4)


class PatchNetwork(nn.Module):
    """The surrogate's frame level alone, on raw 4x4 patches."""

    def __init__(self, variables: int, steady: bool = False) -> None:
        super().__init__()
        config, points = PhaedraARConfig(), variables * PATCH**2
        self.stem, self.frame = nn.Linear(points, config.hidden_size), FrameTransformer(config)
        self.head = ZeroLinear(config.hidden_size, points)
        for module in self.modules():
            getattr(module, "reset_parameters", lambda: None)()
        learn_in_bfloat16(self, has_bfloat16_cpu())

    def forward(self, fields: Tensor) -> Tensor:
        patches = rearrange(fields, "B C (h a) (w b) -> B 1 h w (C a b)", a=PATCH, b=PATCH)
        change = self.head(self.frame(self.stem(patches), (True, True)))
        return fields + 0.3 * rearrange(
            change, "B h w (C a b) -> B C (h a) (w b)", a=PATCH, b=PATCH
        )

    def optimizer(self, rate: float) -> torch.optim.Optimizer:
        return MuonAdam(self, rate * 10 / 3, rate)


class Peer:
    """A network trained on runs [N, T, C, H, W], as the surrogate is.

    It gets the same schedule, batch, symmetries and training on its own rollouts, and periodic
    fields are rolled. Neither gets noise. A `steady` run is an input and then its solution.
    """

    def __init__(
        self,
        kind: type[Operator | PatchNetwork],
        runs: np.ndarray,
        rate: float,
        minutes: float,
        symmetries: Sequence[Symmetry],
        steady: bool = False,
    ) -> None:
        torch.manual_seed(0)
        self.network, self.runs, self.steady = kind(runs.shape[2], steady), runs, steady
        self.symmetries, self.rng = symmetries, np.random.default_rng(0)
        axes = (0, 3, 4) if steady else (0, 1, 3, 4)
        self.std, self.mean = (
            x[0] for x in torch.std_mean(torch.from_numpy(runs), axes, keepdim=True)
        )
        optimizer, batch = self.network.optimizer(rate), batch_size_for([runs.shape[3:]])
        peaks, started = [group["lr"] for group in optimizer.param_groups], time.perf_counter()
        for self.steps in count():
            if (done := (time.perf_counter() - started) / (60 * minutes)) >= 1:
                break
            factor = min((self.steps + 1) / WARMUP_STEPS, 1, (1 - done) / DECAYING_SHARE)
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * factor
            length = 1 + (ROLLOUT_STEPS if done > ROLLOUTS_FROM and not steady else 1)
            windows = torch.stack(
                [self._window(self.steps * batch + i, length) for i in range(batch)]
            )
            self._loss((windows - self.mean) / self.std).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    def _window(self, index: int, length: int) -> Tensor:
        starts = self.runs.shape[1] - length + 1
        run, first = divmod(Mixture([len(self.runs) * starts], [1], 0)[index][1], starts)
        frames = self.runs[run, first : first + length]
        symmetry = self.symmetries[self.rng.integers(len(self.symmetries))]
        frames = symmetry.move(frames)
        if not self.steady:
            frames = frames[:, symmetry.sources] * np.float32(symmetry.signs)[:, None, None]
            frames = np.roll(frames, self.rng.integers(frames.shape[2:]), (2, 3))
        return torch.from_numpy(frames.copy())

    def _loss(self, windows: Tensor) -> Tensor:
        """The error that each is scored by: L1 for a forecast, L2 for a solution."""
        state, losses = windows[:, 0], []
        for target in windows.unbind(1)[1:]:
            state = self.network(state)
            error = (state - target).flatten(1)
            losses.append(error.square().mean(1).sqrt() if self.steady else error.abs())
        return torch.stack(losses).mean()

    @torch.no_grad()
    def forecast(self, start: np.ndarray, steps: int) -> np.ndarray:
        """[N, C, H, W] to [N, steps, C, H, W]."""
        frames = [(torch.from_numpy(start) - self.mean[0]) / self.std[0]]
        for _ in range(steps):
            frames.append(self.network(frames[-1]))
        return (torch.stack(frames[1:], 1) * self.std[-1] + self.mean[-1]).numpy()
