"""One step of a forecast as a torch module, for gradients through a surrogate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.grids import per_channel
from phaedra_ar.rollouts import Rollout
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.core.times import as_numbers
from phaedra_stack.conditioning.parameters import ParameterRange
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.errors import UsageError


class Stepper(nn.Module):
    """Differentiable in the frames, the parameters and the model's weights, which it shares.

    Attributes:
        channel_names, parameter_names: What C and P count, in the training data's order.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        model: PhaedraForCausalLM,
        trained: TrainedSource,
        ranges: Mapping[str, ParameterRange],
        context: int,
    ) -> None:
        super().__init__()
        self.network, self.trained, self.ranges, self.context = (
            model.drafting,
            trained,
            ranges,
            context,
        )
        self.channel_names = trained.description.channel_names
        self.parameter_names = list(trained.description.parameters)
        self.order = [self.channel_names.index(name) for name in trained.layout.variables]
        for name, moment in zip(("mean", "std"), trained.moments, strict=True):
            self.register_buffer(
                name, torch.tensor(moment, dtype=torch.float32, device=model.device)
            )

    def forward(
        self,
        frames: Tensor,
        parameters: Tensor | None = None,
        givens: Tensor | None = None,
        time: Any = None,
        lead: float | None = None,
    ) -> Tensor:
        """The frame [B, C, *grid] after `frames` [B, K, C, *grid], all in physical units.

        Args:
            parameters: [B, P], in the data's own units.
            givens: The new frame's, [B, givens, *grid] by name. Without them they stay.
            time: The new frame's date, for a model that is given the time of day or the season.
            lead: The step's length, for a model of uneven times. Dates count in seconds.
        """
        frames, layout = torch.as_tensor(frames), self.trained.layout
        shape, count = (len(self.order), *self.trained.description.grid.size), len(layout.givens)
        if frames.shape[2:] != shape or frames.shape[1] < self.context:
            raise UsageError(
                f"The frames are {list(frames.shape)}. Pass [B, K, {', '.join(map(str, shape))}], "
                f"with K of {self.context} or more, and C: {', '.join(self.channel_names)}."
            )
        ordered = frames[:, -self.context :, self.order].to(self.mean.device)
        context = ((ordered - self.mean) / self.std).to(self.mean.dtype)
        new_givens = ordered[:, -1, :count] if givens is None else givens.to(ordered)
        standard = ((new_givens - self.mean[:count]) / self.std[:count]).to(context)
        conditions = self._conditions(parameters, time, lead, context)
        step = Rollout(self.network, context, layout, self.trained.limits).step(
            conditions, standard
        )
        after = torch.cat([new_givens, self.mean[count:] + self.std[count:] * step.to(ordered)], 1)
        return after[:, np.argsort(self.order).tolist()].to(frames.device)

    def _conditions(
        self, values: Tensor | None, time: Any, lead: float | None, like: Tensor
    ) -> Tensor:
        trained, names = self.trained, self.parameter_names
        values = torch.zeros(len(like), 0) if values is None else torch.as_tensor(values)
        if values.shape != (len(like), len(names)):
            raise UsageError(
                f"The parameters are {list(values.shape)}. Pass {[len(like), len(names)]}, for: "
                f"{', '.join(names) or '(none)'}."
            )
        if trained.has_clock and time is None:
            raise UsageError("This model is given the time. Pass the new frame's date as time.")
        if lead is not None and not trained.takes_any_step:
            raise UsageError(f"This model's step is always {trained.time_step:g}. Leave out lead.")
        clock = None
        if trained.has_clock:
            date = np.array([np.datetime64(time) if isinstance(time, str) else time])
            clock = float(as_numbers(date)[0]), year_seconds(trained.description)
        fixed = trained.conditions(
            self.ranges, dict.fromkeys(names, 0.0), clock, None, [lead] if lead else []
        )
        rows = list(trained.compact(fixed).to(like).expand(len(like), *[-1] * fixed.ndim).unbind(1))
        for name, column in zip(names, values.to(like.device).unbind(1), strict=True):
            row = trained.layout.parameters.index(name)
            scaled = self.ranges[name].scaled(column).to(like)
            rows[row] = per_channel(scaled, trained.layout.rank).expand_as(rows[row])
        return torch.stack(rows, 1) if rows else like.new_zeros(len(like), 0)
