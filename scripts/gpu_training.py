"""Trains many small tokenizers at once on one GPU.

A step of such a network is a thousand short kernels, so Trainer spends its time launching them.
Here each step is one CUDA graph, each model has its own stream, and crops are cut on the GPU.
The optimiser and its schedule are those of the `quick` recipe. Without a GPU it runs, slowly.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from phaedra_stack.training import muon
from phaedra_stack.training.settings import Recipe
from phaedra_tokenizer import PhaedraTokenizer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
WARMUP_STEPS, DECAYING_SHARE = 100, 0.8
# torch has this many streams, and two graphs of one stream would share cuBLAS's workspace.
MOST_AT_ONCE = 30
_STEPS_A_DRAW = 32


class FieldSet(NamedTuple):
    """Standardised fields [N, H, W], and their share of the crops."""

    values: np.ndarray
    weight: float
    periodic: bool


class Augmentation(NamedTuple):
    """The deviations of the log of a crop's scale and of its offset, and the share made faint."""

    scale: float = 0.3
    offset: float = 0.2
    faint: float = 0.0


class Crops:
    """With flips, transposition, and changes of sign, scale and offset. Open edges mirror."""

    def __init__(self, sets: Sequence[FieldSet], augmentation: Augmentation) -> None:
        self.augmentation = augmentation
        self.values = torch.cat([torch.tensor(s.values, device=DEVICE).flatten() for s in sets])
        counts = [len(s.values) for s in sets]
        shapes = np.repeat([(*s.values.shape[1:], s.periodic) for s in sets], counts, 0)
        points = shapes[:, 0] * shapes[:, 1]
        self.table = torch.tensor(np.c_[points.cumsum() - points, shapes], device=DEVICE)
        shares = np.repeat([s.weight / len(s.values) for s in sets], counts).cumsum()
        self.shares = torch.tensor(shares[:-1] / shares[-1], device=DEVICE).float()

    def draw(self, count: int, shape: tuple[int, int], generator: torch.Generator) -> Tensor:
        random = {"generator": generator, "device": DEVICE}
        which, turn, sign, faint, *places = torch.rand(8, count, 1, 1, **random)
        start, height, width, wraps = self.table[torch.bucketize(which, self.shares)].unbind(-1)
        index, turned = start, turn < 0.5
        axes = (
            (shape[0], 1, torch.where(turned, width, height), torch.where(turned, 1, width)),
            (shape[1], 2, torch.where(turned, height, width), torch.where(turned, width, 1)),
        )
        for (side, dim, size, stride), place, flip in zip(axes, places, places[2:], strict=False):
            steps = torch.arange(side, device=DEVICE).view(1, -1, 1).transpose(1, dim)
            first = (place * torch.where(wraps > 0, size, (size - side).clamp(min=0) + 1)).long()
            at = first + torch.where(flip < 0.5, steps, side - 1 - steps)
            mirrored = size - 1 - (at % (2 * size - 2) - size + 1).abs()
            index = index + torch.where(wraps > 0, at % size, mirrored) * stride
        scale, offset = torch.randn(2, count, 1, 1, **random)
        scale = (self.augmentation.scale * scale).exp().copysign(sign - 0.5)
        # Down to a thirtieth, as in a run that decays.
        scale *= 30 ** (faint / max(self.augmentation.faint, 1e-9) - 1).clamp(max=0)
        return torch.addcmul(self.augmentation.offset * offset, self.values[index], scale)


@dataclass
class Training:
    """`tokens` is the side of a crop. `steps_done` counts up."""

    model: PhaedraTokenizer
    recipe: Recipe
    tokens: int
    steps: int
    seed: int = 0
    steps_done: int = 0

    def prepare(self) -> None:
        """Records the graph. Its warm-up runs at a rate of zero, and changes no weight."""
        self.codec = self.model.to(DEVICE).codec
        rows, columns = self.model.config.patch
        shape = rows * self.tokens if rows > 1 else 1, columns * self.tokens
        self.fields = torch.randn(self.recipe.batch_size, *shape, device=DEVICE)
        self.valid = torch.ones_like(self.fields, dtype=torch.bool)
        self.factor = torch.zeros((), device=DEVICE)
        self.parameters = list(self.codec.parameters())
        rest, hidden = (g["params"] for g in muon.MuonAdam(self.codec, 0, 0).param_groups)
        self.adam = torch.optim.Adam(
            rest, torch.zeros_like(self.factor), (0.9, 0.99), fused=True, capturable=True
        )
        self.matrices = defaultdict(list)
        for matrix in hidden:
            self.matrices[matrix.shape].append(matrix)
        self.momenta = [torch.zeros_like(torch.stack(same)) for same in self.matrices.values()]
        self.stream, self.replay = None, self._step
        if DEVICE.type == "cuda":
            self._record()

    def _record(self) -> None:
        def use_tf32(allowed: bool) -> Callable[..., None]:
            return lambda *_: torch.set_float32_matmul_precision("high" if allowed else "highest")

        # TF32's rounding of the base picture would exceed the error on smooth fields.
        outline = getattr(self.codec, "outline", torch.nn.Identity())
        hooks = [outline.register_forward_pre_hook(use_tf32(False))]
        hooks.append(outline.register_forward_hook(use_tf32(True)))
        use_tf32(True)()
        self.stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), torch.backends.cudnn.flags(True, benchmark=True):
            self._step(), self._step()
            with torch.cuda.graph(graph, stream=self.stream):
                self._step()
            for state in self.adam.state.values():
                torch._foreach_zero_(list(state.values()))
            torch._foreach_zero_(self.momenta)
        use_tf32(False)()
        for hook in hooks:
            hook.remove()
        self.replay = graph.replay

    def _step(self) -> None:
        loss = self.codec(self.fields, self.valid)[0]
        flat = torch.cat([g.flatten() for g in torch.autograd.grad(loss, self.parameters)])
        flat = flat.nan_to_num_(0, 0, 0).div_(flat.norm().clamp(min=1))
        for p, g in zip(
            self.parameters, flat.split([p.numel() for p in self.parameters]), strict=True
        ):
            p.grad = g.view(p.shape)
        self.adam.param_groups[0]["lr"].copy_(self.factor * self.recipe.rate)
        self.adam.step()
        self._muon(self.factor * self.recipe.matrix_rate)
        self.loss = loss.detach()

    @torch.no_grad()
    def _muon(self, rate: Tensor) -> None:
        for ((rows, columns), same), momenta in zip(
            self.matrices.items(), self.momenta, strict=True
        ):
            gradients = torch.stack([p.grad for p in same])
            momenta.lerp_(gradients, 1 - muon.MOMENTUM)
            change = muon._orthogonalised(gradients.lerp(momenta, muon.MOMENTUM))
            change = change * max(1, rows / columns) ** 0.5 + muon.WEIGHT_DECAY * torch.stack(same)
            torch._foreach_sub_(same, (rate * change).contiguous().unbind())

    def run(self, crops: Crops, seconds: float) -> None:
        """The rate reaches zero at `steps` or after `seconds`, whichever comes first."""
        started, generator = time.monotonic(), torch.Generator(DEVICE).manual_seed(self.seed)
        with torch.cuda.stream(self.stream):
            while (count := min(_STEPS_A_DRAW, self.steps - self.steps_done)) > 0:
                if (late := (time.monotonic() - started) / seconds) >= 1:
                    break
                drawn = crops.draw(count * len(self.fields), self.fields.shape[1:], generator)
                for batch in drawn.split(len(self.fields)):
                    left = (1 - max(late, self.steps_done / self.steps)) / DECAYING_SHARE
                    self.steps_done += 1
                    self.factor.fill_(min(self.steps_done / WARMUP_STEPS, 1, left))
                    self.fields.copy_(batch)
                    self.replay()
                if not self.loss.isfinite():
                    raise FloatingPointError(f"The loss is not finite at step {self.steps_done}.")


def train_together(
    trainings: Sequence[Training], crops: Callable[[], Crops], seconds: float = float("inf")
) -> None:
    """`crops` is called once the graphs are recorded, so the data can be made meanwhile."""
    for first in range(0, len(trainings), MOST_AT_ONCE):
        group = trainings[first : first + MOST_AT_ONCE]
        for training in group:
            training.prepare()
        data = [crops()] * len(group)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        with ThreadPoolExecutor(len(group)) as pool:
            list(pool.map(Training.run, group, data, [seconds] * len(group)))
