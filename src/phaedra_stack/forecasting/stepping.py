"""Takes a context from step to step: as fields for a model that drafts, and else as ids."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat, tee
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from phaedra_ar import PhaedraForCausalLM, deinterleave, interleave, member_quantiles, stock
from phaedra_ar.grids import fill_holes
from phaedra_ar.guards import MARGIN, Limits
from phaedra_ar.rollouts import Rollout, Spread, State, mean_squares
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.forecasting.inputs import MatchedInput

# A few frames show little of what a field may do.
_MARGIN_WITHOUT_TRAINING = 4.0
# In deviations: what stands for the training range of a model that kept none.
_ASSUMED_REACH = 5.0


class Inputs(NamedTuple):
    """Of one step: the model's `parameters`, and the new frame's givens if they change."""

    conditions: Tensor
    givens: np.ndarray | None = None


@dataclass
class Stepping:
    """One trajectory's `context` [K, C, *grid], in physical units.

    Attributes:
        seeds: One for each member of an ensemble. Without any, the plain prediction is made.
    """

    matched: MatchedInput
    trained: TrainedSource
    context: np.ndarray
    seeds: list[int]
    state: State | None = None

    @property
    def predicted(self) -> slice:
        return slice(len(self.trained.layout.givens), None)

    def frames(self, inputs: Iterator[Inputs]) -> Iterator[np.ndarray]:
        """Each step's [members, predicted, *grid], in physical units."""
        matched, in_time = self.matched, self.matched.task.in_time
        stepped = self._as_fields(inputs) if matched.forecaster.drafts else self._as_ids(inputs)
        ranges = self._ranges()
        for step, members in enumerate(stepped, 1):
            for c, channel in enumerate(matched.predicted):
                values = members[:, c]
                matched.alarms.check_range(channel.name, step * in_time, values, *ranges[c])
                if channel.name in matched.non_negative:
                    np.maximum(values, 0, out=values)
            yield members

    def _ranges(self) -> np.ndarray:
        """[predicted, 2]."""
        mean, std = (moment[self.predicted].reshape(-1, 1) for moment in self.trained.moments)
        if limits := self.trained.limits:
            return mean + std * np.transpose([limits.low, limits.high])
        seen = np.nan_to_num(self.trained.standardised(self.context).numpy())[:, self.predicted]
        reach = np.maximum(abs(seen).swapaxes(0, 1).reshape(len(mean), -1).max(1), _ASSUMED_REACH)
        return mean + std * reach[:, None] * [-1, 1]

    @torch.no_grad()
    def _as_fields(self, inputs: Iterator[Inputs]) -> Iterator[np.ndarray]:
        model: Any = self.matched.forecaster.model
        trained, layout = self.trained, self.trained.layout
        context = trained.standardised(self.context)[None].to(model.device)
        limits, spread, margin = trained.limits, trained.spread, MARGIN
        if limits is None or spread is None:
            limits, spread = _from_context(context[:, :, self.predicted], layout.periodic)
            margin = _MARGIN_WITHOUT_TRAINING
        # Members depart from the plain rollout by little, which rounding to tokens would swamp.
        state = self.state or (State.FIELDS if self.seeds else trained.state)
        plain, *others = (
            Rollout(model.drafting, context, layout, limits, state, margin, averaged=not number)
            for number in range(1 + len(self.seeds))
        )
        noises = [spread.noises(plain.first, layout.periodic, seed) for seed in self.seeds]
        for step, (conditions, new_givens) in enumerate(inputs):
            parameters, givens = trained.compact(conditions)[None].to(model.device), None
            if new_givens is not None:
                givens = trained.standardised(new_givens, slice(len(new_givens)))[None].to(context)
            fields = plain.step(parameters, givens)
            members = [
                plain.constrained(
                    spread.member(fields, other.step(parameters, givens, next(noise)), step)
                )
                for other, noise in zip(others, noises, strict=True)
            ]
            for c in plain.guarded[0].nonzero()[:, 0].tolist() if plain.guarded is not None else ():
                self.matched.alarms.note_guard(layout.predicted[c], step + 1)
            yield self._physical(torch.cat(members or [fields]), limits)

    def _physical(self, fields: Tensor, limits: Limits) -> np.ndarray:
        mean, std = (moment[self.predicted] for moment in self.trained.moments)
        standard = fields.numpy(force=True)
        values = mean + std * standard
        for c, zero in enumerate(limits.floor):
            if zero is not None:
                values[:, c][standard[:, c] <= zero] = 0
        for c, name in enumerate(self.trained.layout.predicted):
            self.matched.codec.negative[name] += int((values[:, c] < 0).sum())
        return values

    def _as_ids(self, inputs: Iterator[Inputs]) -> Iterator[np.ndarray]:
        matched, layout = self.matched, self.trained.layout
        model, copies = matched.forecaster.model, len(self.seeds) or 1
        codec = replace(matched.codec, description=self.trained.description)
        by_name = {channel.name: channel for channel in codec.description.channels}
        channels = [by_name[name] for name in layout.variables]
        prompt = interleave(codec.encode_frames(self.context, channels), layout)[None]

        def given_ids(one: Inputs) -> Tensor:
            fields = self.context[-1, : len(layout.givens)] if one.givens is None else one.givens
            ids = codec.encode_frames(fields, channels[: len(layout.givens)])
            sites = np.stack([ids[name] for name in layout.streams], -1)
            return torch.tensor(sites[None], device=model.device)

        paces, for_givens, for_conditions = tee(inputs, 3)
        givens = tee(map(given_ids, for_givens), copies) if layout.givens else repeat(None)
        conditions = tee((one.conditions[None].to(model.device) for one in for_conditions), copies)
        digits = [len(stream.levels) for stream in codec.tokenizer.streams.values()]
        draws: list[Any] = [
            member_quantiles(self.trained.noises, layout, digits, seed) for seed in self.seeds
        ]
        rollouts = []
        for known, parameters, quantiles in zip(givens, conditions, draws or [None], strict=False):
            ids = prompt.to(model.device)
            options: dict[str, Any] = {"givens": known, "quantiles": quantiles}
            if isinstance(model, PhaedraForCausalLM):
                rollouts.append(model.frames_after(ids, layout, parameters, **options))
            else:
                rollouts.append(stock.frames_after(model, ids, layout, **options))
        holes = np.isnan(self.context[-1, self.predicted])
        for _, *frames in zip(paces, *rollouts, strict=False):
            streams = deinterleave(torch.cat(frames).cpu(), layout)
            new = {name: ids[:, 0, self.predicted].numpy() for name, ids in streams.items()}
            yield codec.decode_frames(new, channels[self.predicted], holes)


def _from_context(context: Tensor, periodic: tuple[bool, ...]) -> tuple[Limits, Spread]:
    """For an unknown source. Errors are taken to look like the change between the frames."""
    changes = fill_holes(context, periodic).diff(dim=1)
    sizes = mean_squares(changes, len(periodic)).sqrt().clamp(min=1e-9)
    errors = changes / sizes[(..., *[None] * len(periodic))]
    return Limits.measured([context.transpose(0, 1)], periodic), Spread.fitted([errors], periodic)
