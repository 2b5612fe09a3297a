"""One step: from a state, the new frame's conditions and any noise, to the next state.

Training, validation, forecasts, scores, `stepper()` and the export all take these steps. Fields
are standardised, with NaN at their holes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from phaedra_ar.batch import Conditions
from phaedra_ar.envelope import Envelope
from phaedra_ar.grid.caching import is_caching
from phaedra_ar.networks.draft.drafter import Draft, Drafter, Dynamics
from phaedra_ar.networks.draft.noise import NoiseSpectrum
from phaedra_ar.networks.gpt.members import Noise, member_quantiles
from phaedra_ar.physics import Physics
from phaedra_ar.prior.base import Prior
from phaedra_ar.tokens.codec import StandardCodec
from phaedra_ar.tokens.layout import SequenceLayout


class Stepped(NamedTuple):
    """The next `state`, and the new frame's predicted channels as `fields` [B, predicted, *grid].

    A network that drafts also gives its `draft`, from before the physics was applied. Only
    losses read its expected error, so a forecast, which runs inside `caching`, leaves that out.
    """

    state: Any
    fields: Tensor
    draft: Draft | None = None


class Step(Protocol):
    def start(self, context: Tensor) -> Any:
        """The state of the frames [B, K, C, *grid]."""

    def noises(self, context: Tensor, seeds: Sequence[int]) -> Iterator[Any]:
        """Each step's noise, without end. Every run of the batch has a seed of its own."""

    def __call__(self, state: Any, conditions: Conditions, noise: Any = None) -> Stepped: ...


@dataclass(frozen=True)
class DraftStep:
    """Its state is the context itself. It is differentiable, and never branches on a value.

    Attributes:
        codec: Rounds each new frame to its tokens, if it is given.
        offsets: Where the patches start in each step, which training draws at random.
        frames: A shorter context grows to this many.
    """

    drafter: Drafter
    dynamics: Dynamics
    physics: Physics = field(default_factory=Physics)
    envelope: Envelope | None = None
    spectrum: NoiseSpectrum | None = None
    codec: StandardCodec | None = None
    offsets: Iterator[Sequence[int] | None] = field(default_factory=lambda: repeat(None))
    frames: int = 1

    def start(self, context: Tensor) -> Tensor:
        return context

    def noises(self, context: Tensor, seeds: Sequence[int]) -> Iterator[Tensor]:
        shape = (len(self.dynamics.layout.predicted), *context.shape[3:])
        # The host draws them, so that a seed gives the same member on any device.
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        draws = (
            torch.stack([torch.randn(shape, generator=one) for one in each])
            for each in repeat(generators)
        )
        return self._spectrum.in_time(draw.to(context, non_blocking=True) for draw in draws)

    @property
    def _spectrum(self) -> NoiseSpectrum:
        assert self.spectrum is not None, "Members need a noise spectrum."
        return self.spectrum

    def __call__(
        self, state: Tensor, conditions: Conditions, noise: Tensor | None = None
    ) -> Stepped:
        """`noise` [B, predicted, *grid] is standard normal, and independent from point to point."""
        layout, prior, has_holes, _ = self.dynamics
        count = len(layout.givens)
        if noise is not None:
            noise = self._spectrum.in_space(noise, layout.periodic)
        with_error, offsets = not is_caching(), next(self.offsets)
        draft = self.drafter(state, conditions, self.dynamics, noise, offsets, with_error)
        fields = self.codec.round_trip(draft.fields, layout)[1] if self.codec else draft.fields
        previous = state[:, -1, count:]
        if self.drafter.config.task != "forecast":
            # A map or a fill has no frame before its result.
            previous = fields
        if self.envelope:
            fields = self.envelope.applied(fields, previous, layout.periodic)
        fields = prior.poles.single_valued(fields) if prior.poles else fields
        # A member's noise has learnt to leave points dry by itself.
        physics = self.physics if noise is None else replace(self.physics, dry=())
        fields = physics.applied(fields, previous, prior)
        frame = fields = fields.masked_fill(previous.isnan(), torch.nan) if has_holes else fields
        if count:
            givens = state[:, -1, :count] if conditions.givens is None else conditions.givens
            frame = torch.cat([givens, fields], 1)
        return Stepped(_shifted(state, frame, self.frames), fields, draft)


class TokenState(NamedTuple):
    """The context's ids [B, K, *token grid, C, streams], and its newest predicted fields."""

    ids: Tensor
    fields: Tensor


@dataclass(frozen=True)
class TokenStep:
    """The step of a network that reads ids. Its noise is the quantile of each digit.

    Attributes:
        next_frame: Takes the context's ids, the layout, the parameters, the givens' ids and the
            quantiles, and gives the new frame's ids.
        periodic: The fields' boundary. The layout's can differ, as ids wrap only in whole patches.
        prior: A draft's, whose conserved means the fields keep. The ids are handed on as they are.
    """

    next_frame: Callable[..., Tensor]
    layout: SequenceLayout
    codec: StandardCodec
    periodic: tuple[bool, ...]
    physics: Physics = field(default_factory=Physics)
    correlations: Sequence[Noise] = ()
    prior: Prior | None = None
    frames: int = 1

    @property
    def _of_fields(self) -> SequenceLayout:
        return replace(self.layout, periodic=self.periodic)

    def start(self, context: Tensor) -> TokenState:
        newest = context[:, -1, len(self.layout.givens) :]
        return TokenState(self.codec.encode(context, self._of_fields), newest)

    def noises(self, context: Tensor, seeds: Sequence[int]) -> Iterator[list[Tensor]]:
        digits = [len(stream.levels) for stream in self.codec.on(context.device).streams.values()]
        correlations = self.correlations or [Noise()] * len(digits)
        each = (member_quantiles(correlations, self.layout, digits, seed) for seed in seeds)
        for members in zip(*each, strict=True):
            yield [torch.cat(stream) for stream in zip(*members, strict=True)]

    def __call__(
        self, state: TokenState, conditions: Conditions, noise: list[Tensor] | None = None
    ) -> Stepped:
        count, (parameters, givens) = len(self.layout.givens), conditions
        known = self.codec.encode(givens, self._of_fields) if count and givens is not None else None
        frame = self.next_frame(state.ids, self.layout, parameters, known, quantiles=noise)
        size = tuple(state.fields.shape[2:])
        fields = self.codec.decode(frame[..., count:, :], self._of_fields, size)
        fields = self.physics.applied(fields, state.fields, self.prior)
        fields = fields.masked_fill(state.fields.isnan(), torch.nan)
        return Stepped(TokenState(_shifted(state.ids, frame, self.frames), fields), fields)


def _shifted(context: Tensor, frame: Tensor, frames: int) -> Tensor:
    """The context one step later. It keeps its oldest frame while it has fewer than `frames`."""
    newest, first = frame[:, None], int(context.shape[1] >= frames)
    return torch.cat([context[:, first:], newest], 1) if context.shape[1] > first else newest
