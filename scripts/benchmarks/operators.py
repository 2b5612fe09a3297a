"""The surrogate's peer, which works on raw fields: neuraloperator's FNO."""

import time
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

from phaedra_data.sampling.mixture import Mixture
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_stack.training.data.batches import ROLLOUT_STEPS, ROLLOUTS_FROM, batch_size_for
from phaedra_stack.training.engine.loop import DECAYING_SHARE, WARMUP_STEPS

RATES = [0.0003, 0.001, 0.003, 0.01, 0.03]
# Of a full training, for the trial of a rate.
TRIAL_SHARE = 0.25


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


def best_rate(error_at: Callable[[float], float]) -> tuple[float, dict[float, float]]:
    """Tries two middle rates, and goes on outwards until the error rises."""
    errors = {rate: error_at(rate) for rate in RATES[2:4]}
    while True:
        place = RATES.index(best := min(errors, key=errors.__getitem__))
        untried = [rate for rate in RATES[max(place - 1, 0) : place + 2] if rate not in errors]
        if not untried:
            return best, errors
        errors[untried[0]] = error_at(untried[0])


class Peer:
    """A network trained on runs [N, T, C, H, W], as the surrogate is.

    It gets the same schedule, batch, symmetries and training on its own rollouts, and periodic
    fields are rolled. Neither gets noise. A `steady` run is an input and then its solution.
    """

    def __init__(
        self,
        runs: np.ndarray,
        rate: float,
        minutes: float,
        symmetries: Sequence[Symmetry],
        steady: bool = False,
    ) -> None:
        torch.manual_seed(0)
        self.network, self.runs, self.steady = Operator(runs.shape[2], steady), runs, steady
        self.symmetries, self.rng = symmetries, np.random.default_rng(0)
        axes = (0, 3, 4) if steady else (0, 1, 3, 4)
        self.std, self.mean = (
            x[0] for x in torch.std_mean(torch.from_numpy(runs), axes, keepdim=True)
        )
        optimizer = torch.optim.AdamW(
            self.network.parameters(), rate, (0.9, 0.99), weight_decay=1e-4
        )
        batch = batch_size_for([runs.shape[3:]])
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
