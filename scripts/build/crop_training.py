"""Trains a tokenizer on fields in memory, with the `quick` recipe's optimiser and schedule.

It cuts many crops at once and has no Trainer, whose bookkeeping slows steps this small.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from phaedra_stack.outputs import new_file
from phaedra_stack.runtime import has_bfloat16_cpu, processes
from phaedra_stack.training.engine.muon import MuonAdam
from phaedra_stack.training.engine.settings import Recipe
from phaedra_tokenizer import PhaedraTokenizer

WARMUP_STEPS, DECAYING_SHARE = 100, 0.8
# The last steps are in float32, as encoding is.
EXACT_SHARE = 0.03
_STEPS_A_DRAW = 32
_STEPS_A_CHECKPOINT = 64 * _STEPS_A_DRAW


class FieldSet(NamedTuple):
    """Standardised fields [N, H, W], and their share of the crops."""

    values: np.ndarray
    weight: float
    periodic: bool


class Augmentation(NamedTuple):
    """The deviations of the log of a crop's scale and of its offset, and the share made faint."""

    scale: float
    offset: float
    faint: float


class Crops:
    """With flips, transposition, and changes of sign, scale and offset. Open edges mirror."""

    def __init__(self, sets: Sequence[FieldSet], augmentation: Augmentation) -> None:
        self.augmentation, device = augmentation, processes().device
        self.values = torch.cat([torch.tensor(s.values).flatten() for s in sets]).to(device)
        counts = [len(s.values) for s in sets]
        shapes = np.repeat([(*s.values.shape[1:], s.periodic) for s in sets], counts, 0)
        points = shapes[:, 0] * shapes[:, 1]
        self.table = torch.tensor(np.c_[points.cumsum() - points, shapes], device=device)
        shares = np.repeat([s.weight / len(s.values) for s in sets], counts).cumsum()
        self.shares = torch.tensor(shares[:-1] / shares[-1]).float().to(device)

    def draw(self, count: int, shape: tuple[int, int], generator: torch.Generator) -> Tensor:
        device = self.values.device
        chances = torch.rand(8, count, 1, 1, generator=generator)
        which, turn, sign, faint, *places = chances.to(device)
        start, height, width, wraps = self.table[torch.bucketize(which, self.shares)].unbind(-1)
        index, turned = start, turn < 0.5
        axes = (
            (shape[0], 1, torch.where(turned, width, height), torch.where(turned, 1, width)),
            (shape[1], 2, torch.where(turned, height, width), torch.where(turned, width, 1)),
        )
        for (side, dim, size, stride), place, flip in zip(axes, places, places[2:], strict=False):
            steps = torch.arange(side, device=device).view(1, -1, 1).transpose(1, dim)
            first = (place * torch.where(wraps > 0, size, (size - side).clamp(min=0) + 1)).long()
            at = first + torch.where(flip < 0.5, steps, side - 1 - steps)
            mirrored = size - 1 - (at % (2 * size - 2) - size + 1).abs()
            index = index + torch.where(wraps > 0, at % size, mirrored) * stride
        scale, offset = torch.randn(2, count, 1, 1, generator=generator).to(device)
        scale = (self.augmentation.scale * scale).exp().copysign(sign - 0.5)
        # Down to a thirtieth, as in a run that decays.
        scale *= 30 ** (faint / self.augmentation.faint - 1).clamp(max=0)
        return torch.addcmul(self.augmentation.offset * offset, self.values[index], scale)


def train(
    model: PhaedraTokenizer,
    crops: Crops,
    recipe: Recipe,
    tokens: int,
    steps: int,
    seed: int,
    checkpoint: Path | None = None,
) -> None:
    """`tokens` is the side of a crop. A training goes on from its `checkpoint`, if that exists.

    A recipe with `mixed_precision` is compiled, which takes two minutes and a C++ compiler.
    """
    rows, columns = model.config.patch
    shape, size = (rows * tokens if rows > 1 else 1, columns * tokens), recipe.batch_size
    device = crops.values.device
    optimizer = MuonAdam(model.to(device), recipe.matrix_rate, recipe.rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: min((n + 1) / WARMUP_STEPS, 1, (1 - n / steps) / DECAYING_SHARE)
    )
    generator, parts = torch.Generator().manual_seed(seed), (model, optimizer, schedule)
    if checkpoint and checkpoint.exists():
        drawn, *states = torch.load(checkpoint)
        generator.set_state(drawn)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    compiled = torch.compile(model.codec, dynamic=False)
    halves = device.type == "cuda" or has_bfloat16_cpu()
    for step in trange(schedule.last_epoch, steps):
        if checkpoint and step % _STEPS_A_CHECKPOINT == 0:
            with new_file(checkpoint) as draft:
                torch.save([generator.get_state(), *(part.state_dict() for part in parts)], draft)
        if step % _STEPS_A_DRAW == 0:
            batches = crops.draw(_STEPS_A_DRAW * size, shape, generator).split(size)
        fields = batches[step % _STEPS_A_DRAW]
        fast = recipe.mixed_precision and step < (1 - EXACT_SHARE) * steps
        with torch.autocast(device.type, enabled=fast and halves):
            loss, _ = (compiled if fast else model.codec)(fields, fields.isfinite())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)
        optimizer.step()
        schedule.step()
