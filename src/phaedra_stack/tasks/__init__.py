"""What a model is trained for: which values are known, and which are predicted.

To the model every task is one frame after a context. A map's context has only the givens, and a
fill's is the frame itself with its holes.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from phaedra_stack.errors import UsageError
from phaedra_stack.tasks.holes import random_holes


class Task(Protocol):
    """Frames are standardised, [B, T, C, *grid], and begin with `givens` channels.

    Attributes:
        command: The one that applies such a model.
        in_time: A prediction is of a later frame than its context.
        reads_predicted: The input has the predicted channels too.
        baseline: The name of the estimate that leaves the context as it is.
    """

    name: str
    command: str
    in_time: bool
    reads_predicted: bool
    baseline: str

    def posed(
        self, frames: Tensor, context: int, givens: int, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        """The context and the targets of training examples."""
        ...


class Forecasting:
    name, command, in_time, reads_predicted = "forecast", "forecast", True, True
    baseline = "persistence"

    def posed(
        self, frames: Tensor, context: int, givens: int, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        return frames[:, :context], frames[:, context:]


class Mapping:
    name, command, in_time, reads_predicted = "map", "predict", False, False
    baseline = "mean"

    def posed(
        self, frames: Tensor, context: int, givens: int, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        return with_blanks(frames[:, :, :givens], frames.shape[2]), frames


def with_blanks(givens: Tensor, channels: int) -> Tensor:
    """A map's context: the givens [B, 1, givens, *grid], and the other channels at their means."""
    blanks = givens.new_zeros(len(givens), 1, channels - givens.shape[2], *givens.shape[3:])
    return torch.cat([givens, blanks], 2)


class Filling:
    name, command, in_time, reads_predicted = "fill", "predict", False, True
    baseline = "interpolation"

    def posed(
        self, frames: Tensor, context: int, givens: int, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        hidden, size = np.zeros(frames.shape, bool), frames.shape[3:]
        for sample, rng in zip(hidden[:, 0, givens:], rngs, strict=True):
            # Most often a cloud hides every variable at once.
            count = 1 if rng.random() < 0.7 else len(sample)
            sample[:] = [random_holes(size, rng) for _ in range(count)]
        holes = torch.from_numpy(hidden).to(frames.device)
        unscored = ~holes
        unscored[:, :, :givens] = False
        return frames.masked_fill(holes, torch.nan), frames.masked_fill(unscored, torch.nan)


TASKS: dict[str, Task] = {task.name: task for task in (Forecasting(), Mapping(), Filling())}


def task_named(name: str) -> Task:
    if (task := TASKS.get(name.strip().lower())) is None:
        raise UsageError(f"$task is unknown. Use one of: {', '.join(TASKS)}.", task=name)
    return task
