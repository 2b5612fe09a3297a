"""One step in physical units as a torch module, for gradients and for the export."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phaedra_ar.batch import Conditions
from phaedra_ar.grid.padding import taken
from phaedra_data.core.times import as_numbers
from phaedra_stack.conditioning.parameters import FORCING
from phaedra_stack.errors import UsageError
from phaedra_stack.surrogate.domains import check_portable
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.surrogate.steps import draft_step
from phaedra_stack.tasks import TASKS


class Stepper(nn.Module):
    """Differentiable in the frames, the parameters and the model's weights, which it shares.

    Attributes:
        channel_names, parameter_names: What C and P count, in the training data's order.
        given_names, predicted_names: What the channels of `givens` and of `noise` count.
        has_holes: Whether frames may have NaN. A step is faster without looking for them.
    """

    mean: Tensor
    std: Tensor
    bounds: Tensor

    def __init__(self, trained: TrainedModel, source: TrainedSource) -> None:
        super().__init__()
        self.model, self.task, self.source = trained.model, TASKS[trained.task], source
        self.has_holes, self.conditions = True, source.conditions
        self.channel_names = source.description.channel_names
        self.parameter_names = [n.removeprefix(FORCING) for n in self.conditions.value_names]
        self.given_names, self.predicted_names = source.layout.givens, source.layout.predicted
        self.order = [self.channel_names.index(name) for name in source.layout.variables]
        mean, std = source.moments
        bounds = np.transpose([channel.bounds for channel in source.channels])
        arrays = {"mean": mean, "std": std, "bounds": bounds.reshape(2, *mean.shape)}
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, device=self.model.device))

    def forward(
        self,
        frames: Tensor,
        parameters: Tensor | None = None,
        givens: Tensor | None = None,
        time: Any = None,
        lead: Any = None,
        noise: Tensor | None = None,
    ) -> Tensor:
        """The frame [B, C, *grid] after `frames` [B, K, C, *grid], all in physical units.

        Args:
            parameters: [B, P], in the data's own units. A forcing series has its value at the
                new frame, and a rough one also its change from the frame before.
            givens: The new frame's, [B, givens, *grid]. Without them they stay as they were.
            time: The new frame's date, for a model that is given a clock or the trend.
                A tensor [B] counts seconds since 1970.
            lead: The step's length, for a model of uneven times. Dates count in seconds.
            noise: Standard normal values [B, predicted, *grid], which make the result a member.
        """
        frames, count = torch.as_tensor(frames), len(self.given_names)
        self._check_frames(frames)
        kind, predicted = torch.promote_types(frames.dtype, torch.float32), self.source.predicted
        mean, std, (low, high) = (x.to(kind) for x in (self.mean, self.std, self.bounds))
        ordered = taken(frames[:, -self.source.context :].to(mean), 2, self.order)
        context = self.task.prepared(((ordered - mean) / std).to(self.model.dtype), count)
        known = ordered[:, -1, :count] if givens is None else torch.as_tensor(givens).to(mean)
        standard = ((known - mean[:count]) / std[:count]).to(context) if count else None
        conditions = Conditions(
            self._parameters_of(frames, parameters, time, lead).to(context), standard
        )
        step = draft_step(self.model, self.source, self.has_holes)
        after = mean[predicted] + std[predicted] * step(context, conditions, noise).fields.to(kind)
        if self.source.physics.has_limits:
            after = after.clamp(low[predicted], high[predicted])
        after = self.task.completed(after, ordered[:, -1])
        after = torch.cat([known, after], 1) if count else after
        return taken(after, 1, np.argsort(self.order).tolist()).to(frames.device)

    def _check_frames(self, frames: Tensor) -> None:
        source, names = self.source, self.channel_names
        shape = (len(names), *source.description.grid.size)
        if (
            frames.ndim != 2 + len(shape)
            or frames.shape[2] != len(names)
            or frames.shape[1] < source.context
        ):
            raise UsageError(
                f"The frames are {list(frames.shape)}. Pass [B, K, {', '.join(map(str, shape))}], "
                f"with K of {source.context} or more, and C: {', '.join(names)}."
            )
        if frames.shape[2:] != shape:
            check_portable(self.model, source, frames.shape[3:])

    def _parameters_of(self, frames: Tensor, values: Any, time: Any, lead: Any) -> Tensor:
        source, names, batch = self.source, self.parameter_names, frames.shape[0]
        values = frames.new_zeros(batch, 0) if values is None else torch.as_tensor(values)
        if values.shape != (batch, len(names)):
            raise UsageError(
                f"The parameters are {list(values.shape)}. Pass {[batch, len(names)]}, for: "
                f"{', '.join(names) or '(none)'}."
            )
        if source.has_clock and time is None:
            raise UsageError("This model is given the time. Pass the new frame's date as time.")
        if lead is not None and not source.takes_any_step:
            raise UsageError(f"This model's step is always {source.time_step:g}. Leave out lead.")
        if source.has_clock and not isinstance(time, Tensor):
            date = np.array([np.datetime64(time) if isinstance(time, str) else time])
            time = torch.tensor(as_numbers(date)).expand(batch)
        gaps = None if lead is None else torch.as_tensor(lead).expand(batch)[:, None]
        values = values.to(
            self.conditions.clocks.device, torch.promote_types(values.dtype, torch.float32)
        )
        return self.conditions(values, time, gaps)
