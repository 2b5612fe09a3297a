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

    def prepared(self, context: Tensor, givens: int) -> Tensor:
        """What the model sees of an input's standardised `context`."""
        return context

    def completed(self, predicted: Tensor, frame: Tensor) -> Tensor:
        """Joins the result to the input's newest `frame` [B, C, *grid], both in physical units."""
        return predicted


class Forecasting(Task):
    name, command, in_time, reads_predicted = "forecast", "forecast", True, True
    baseline = "persistence"

    def posed(
        self, frames: Tensor, context: int, givens: int, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        return frames[:, :context], frames[:, context:]


class Mapping(Task):
    name, command, in_time, reads_predicted = "map", "predict", False, False
    baseline = "mean"

    def posed(
        self, frames: Tensor, context: int, givens: int, rngs: Sequence[np.random.Generator]
    ) -> tuple[Tensor, Tensor]:
        return self.prepared(frames, givens), frames

    def prepared(self, context: Tensor, givens: int) -> Tensor:
        """The channels to predict start at their means."""
        return torch.cat([context[:, :, :givens], torch.zeros_like(context[:, :, givens:])], 2)

    def completed(self, predicted: Tensor, frame: Tensor) -> Tensor:
        """The result has holes where all the givens do."""
        givens = frame[:, : frame.shape[1] - predicted.shape[1]]
        return predicted.masked_fill(givens.isnan().all(1, keepdim=True), torch.nan)


class Filling(Task):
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

    def completed(self, predicted: Tensor, frame: Tensor) -> Tensor:
        """Known points stay exactly, and a field without any stays empty."""
        known = frame[:, -predicted.shape[1] :]
        is_empty = known.isnan().flatten(2).all(2)[(..., *[None] * (known.ndim - 2))]
        return torch.where(known.isnan() & ~is_empty, predicted, known)


TASKS: dict[str, Task] = {task.name: task for task in (Forecasting(), Mapping(), Filling())}


def task_named(name: str) -> Task:
    if (task := TASKS.get(name.strip().lower())) is None:
        raise UsageError(f"$task is unknown. Use one of: {', '.join(TASKS)}.", task=name)
    return task
