"""Drafts the next frame as a field:

    new frame = newest frame + the prior's change + scale * (correction + error * noise)

The frame transformer gives the correction and the expected size of its error, and reads the noise
too. Without noise the result is the single forecast, and with it a member of an ensemble.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.batch import Conditions
from phaedra_ar.blocks.frame import FrameTransformer
from phaedra_ar.blocks.layers import NameEmbedding, ZeroLinear, within_radius
from phaedra_ar.configuration import PhaedraARConfig, places_of
from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.holes import fill_holes
from phaedra_ar.grid.padding import as_constant, per_channel, taken
from phaedra_ar.grid.patches import (
    PATCH_SIDES,
    Patching,
    beyond_edges,
    spread_offsets,
    window_taper,
)
from phaedra_ar.grid.poles import Kind, Poles
from phaedra_ar.prior.base import Estimate, Prior
from phaedra_ar.prior.in_context import InContextPrior
from phaedra_ar.prior.stencil import LinearPrior, PriorShape
from phaedra_ar.tokens.layout import SequenceLayout

# The network reads this many changes between frames. Older ones reach it through the prior.
RECENT_CHANGES = 3
# A patch's departure from its mean is small beside the level, and so gets larger steps.
_DETAIL_GAIN = 3
# The network reads one patch beyond each pole.
_POLAR_ROWS = PATCH_SIDES[2]
# The largest state of the network of a dated series.
_SERIES_RADIUS = 1.0
_BY_VARIABLE = ("read_level", "read_more", "write", "write_error")


class Input(IntEnum):
    """What is read of a variable besides its level, each with a matrix that starts at zero."""

    EXPECTED_CHANGE = 0
    HOLES = 1
    CLIMATOLOGY = 2
    NEWEST_CHANGE = 3


# How the inputs that are not changes continue across a pole.
_KINDS: dict[int, Kind] = {Input.HOLES: "scalars", Input.CLIMATOLOGY: "levels"}


class Draft(NamedTuple):
    """The predicted channels, each [B, predicted, *grid].

    Attributes:
        fields: The new frame. It has values at the holes too.
        correction: The network's share of that, in units of `scale`.
        log_error: The mean absolute error that it expects, in units of `scale`.
    """

    fields: Tensor
    correction: Tensor
    log_error: Tensor
    scale: Tensor


class Dynamics(NamedTuple):
    """What a draft needs to know of the data that it steps.

    Attributes:
        has_holes: Whether the frames may have NaN. Looking for holes takes time.
        equation: In pretraining, the number in `config.laws` that stands in for the source.
    """

    layout: SequenceLayout
    prior: Prior
    has_holes: bool = False
    equation: int | None = None


class Drafter(nn.Module):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config, rank, width = config, len(config.grid), config.hidden_size
        names, points = len(config.variable_names), PATCH_SIDES[rank] ** rank
        spread = (2 * points * len(config.variables)) ** -0.5
        self.read_level = NameEmbedding(names, 2 * points, width, spread)
        kinds = Input.NEWEST_CHANGE + RECENT_CHANGES
        self.read_more = NameEmbedding(names, kinds * points, width, 0.0)
        self.read_edges = ZeroLinear(points, width, bias=False)
        self.condition = NameEmbedding(len(config.parameter_names), 1, width, 0.3)
        # A row for each number of frames of an unknown source, then one for each known source.
        self.source = NameEmbedding(RECENT_CHANGES + 1 + len(config.linear_paths), 1, width, 0.1)
        if config.laws:
            self.laws = NameEmbedding(len(config.laws), 1, width, 0.1)
        self.gains = ZeroLinear(width, (config.num_hidden_layers + 1) * width, bias=False)
        self.frame = FrameTransformer(config)
        self.write = NameEmbedding(names, width + 1, points << rank * config.patches_overlap, 0.0)
        self.write_error = NameEmbedding(names, width + 1, 1, 0.0)
        self.paths = nn.ModuleList(LinearPrior(PriorShape(**one)) for one in config.linear_paths)
        if config.reads_noise:
            self.add_noise_weights()

    def add_noise_weights(self) -> None:
        """Adds what only members use. The single forecast stays exactly as it is."""
        names, points, width = *self.write.weight.shape[:1], *self.read_edges.weight.T.shape
        self.read_noise = NameEmbedding(names, points, width, 0.0).to(self.write.weight)
        self.write_shift = NameEmbedding(names, width + 1, points, 0.0).to(self.write.weight)
        for table in (self.read_noise, self.write_shift):
            table.reset_parameters()
        self.config.reads_noise = True

    def variable_tables(self) -> list[Tensor]:
        """The trained weights that have a row for each variable."""
        return [getattr(self, name).weight for name in _BY_VARIABLE]

    def dynamics(self, layout: SequenceLayout, has_holes: bool = False) -> Dynamics:
        if layout.source is None:
            return Dynamics(layout, InContextPrior(self.config.context), has_holes)
        return Dynamics(layout, self.paths[layout.source], has_holes)  # type: ignore[arg-type]

    @staticmethod
    def source_row(source: int | None, frames: int) -> int:
        return min(frames - 1, RECENT_CHANGES) if source is None else RECENT_CHANGES + 1 + source

    def forward(
        self,
        context: Tensor,
        conditions: Conditions,
        dynamics: Dynamics,
        noise: Tensor | None = None,
        offsets: Sequence[int] | None = None,
        with_error: bool = True,
    ) -> Draft:
        """Drafts the frame after `context` [B, K, C, *grid], which runs from old to new.

        Args:
            noise: [B, predicted, *grid], in units of the expected error.
            offsets: Where the patches start. Training draws them at random.
            with_error: Without it and without noise, `log_error` is left at zero to save time.
        """
        layout, prior, has_holes, _ = dynamics
        if layout.source is None and len(layout.variables) > len(self.config.placeholders) > 0:
            return self._in_groups(context, conditions, dynamics, noise)
        count, (parameters, givens), holes = len(layout.givens), conditions, None
        context = context[:, -prior.context :]
        givens = context[:, -1, :count] if givens is None else givens
        if has_holes:
            holes, context = context[:, -1].isnan(), prior.filled(context, layout.periodic)
            givens = fill_holes(givens, layout.periodic) if count else givens
        context = prior.moved(context, layout.periodic)
        estimate = prior(context, givens, parameters, layout.periodic)
        names = tuple(self.config.rows_of(layout))
        level, inputs = context[:, -1], _inputs(context, givens, holes, estimate)
        if estimate.excess is not None:
            # The network sees a forcing only up to the end of its range. The prior adds the rest.
            level, parameters = level - estimate.excess, _within_range(parameters, prior.forcings)
            inputs[Input.CLIMATOLOGY] = inputs[Input.CLIMATOLOGY] - estimate.excess
        read = [level, *inputs.values()]
        if tuned := noise is not None and self.config.reads_noise:
            read.append(torch.as_tensor(noise))
        if poles := prior.poles:
            kinds: list[Kind] = [
                "levels",
                *(_KINDS.get(one, "changes") for one in inputs),
                "scalars",
            ]
            read = [
                poles.across(x, _POLAR_ROWS, kind) for x, kind in zip(read, kinds, strict=False)
            ]
        fields = torch.cat(read, 1)
        reader = self._reader(tuple(inputs), names, names[count:] if tuned else ())
        embedded, outputs = self._embedded(parameters, dynamics, context.shape[1]), []
        with_error = with_error or noise is not None
        for one in self._offsets(layout.rank) if offsets is None else [offsets]:
            patching = Patching(tuple(fields.shape[2:]), layout.periodic, tuple(one))
            state = self._state(patching.cut(fields).flatten(-2), reader, embedded, patching)
            # A bounded correction cannot keep a series from reverting for long.
            state = within_radius(state, _SERIES_RADIUS) if prior.reverts else state
            outputs.append(self._written(state, names[count:], patching, with_error, tuned))
        correction, log_error = (
            _without_polar_rows(_mean(x).to(fields.dtype), poles)
            for x in zip(*outputs, strict=True)
        )
        added = correction if noise is None else correction + log_error.exp() * noise
        start = context[:, -1, count:]
        start = start if estimate.change is None else start + estimate.change
        return Draft(start + estimate.scale * added, correction, log_error, estimate.scale)

    def _offsets(self, rank: int) -> list[tuple[int, ...]]:
        """Errors along the seams of patches add up in a rollout, unless the patches overlap."""
        return [(0,) * rank] if self.config.patches_overlap else spread_offsets(rank)

    def _in_groups(
        self, context: Tensor, conditions: Conditions, dynamics: Dynamics, noise: Tensor | None
    ) -> Draft:
        """More unknown variables than there are placeholders are drafted a few at a time."""
        drafts, names, layout = [], self.config.placeholders, dynamics.layout
        for first in range(0, len(layout.predicted), len(names)):
            group = slice(first, first + len(names))
            frames = context[:, :, len(layout.givens) :][:, :, group]
            part = replace(layout, variables=tuple(names[: frames.shape[2]]), givens=())
            arguments = (Conditions(conditions.parameters), dynamics._replace(layout=part))
            drafts.append(self(frames, *arguments, None if noise is None else noise[:, group]))
        return Draft(*(torch.cat(parts, 1) for parts in zip(*drafts, strict=True)))

    @derived
    def _reader(self, inputs: Sequence[int], names: Sequence[int], noisy: Sequence[int]) -> Tensor:
        """The matrix [inputs, D] that reads the level, each of the other inputs, and any noise."""
        level, detail = self.read_level(names).chunk(2, 1)
        level = level + _DETAIL_GAIN * (detail - detail.mean(1, keepdim=True))
        more = taken(self.read_more(names).unflatten(1, (-1, level.shape[1])), 1, inputs)
        reader = rearrange(torch.cat([level[:, None], more], 1), "C kind P D -> (kind C P) D")
        return torch.cat([reader, self.read_noise(noisy).flatten(0, 1)]) if noisy else reader

    def _embedded(self, parameters: Tensor, dynamics: Dynamics, frames: int) -> Tensor:
        """The source and the parameters as vectors [B or 1, *token grid or ones, D]."""
        layout = dynamics.layout
        row = self._row(dynamics.equation, self.source_row(layout.source, frames), layout.rank)
        if not layout.parameters:
            # FSDP cannot average the gradient of a table without rows.
            return row
        directions = self.condition(places_of(layout.parameters, self.config.parameter_names))
        return parameters.movedim(1, -1).to(directions) @ directions[:, 0] + row

    @derived
    def _row(self, equation: int | None, source: int, rank: int) -> Tensor:
        row = self.source.weight[source] if equation is None else self.laws.weight[equation]
        return row.view(1, *[1] * rank, -1)

    @derived
    def _gains(self, embedded: Tensor) -> tuple[Tensor, ...]:
        """One for each block, and one for their result."""
        overall = embedded.mean(tuple(range(1, embedded.ndim - 1)), keepdim=True)
        return (1 + self.gains(overall)).split(embedded.shape[-1], -1)

    def _state(
        self, patches: Tensor, reader: Tensor, embedded: Tensor, patching: Patching
    ) -> Tensor:
        """What the frame transformer makes of the patches, [B, *sites, D]."""
        x = patches.to(reader.dtype) @ reader
        if not all(patching.periodic):
            x = x + self.read_edges(beyond_edges(patching, x.device).to(reader.dtype))
        *gains, last_gain = self._gains(embedded)
        if embedded.shape[1:] != last_gain.shape[1:]:
            embedded = F.interpolate(embedded.movedim(-1, 1), x.shape[1:-1]).movedim(1, -1)
        state = self.frame((x + embedded)[:, None], patching.wraps, gains)
        if largest := self.config.largest_state:
            squares = state.square().mean(-1, keepdim=True)
            state = state * (squares / largest**2).clamp(min=1).rsqrt()
        return state * last_gain

    def _written(
        self, state: Tensor, names: Sequence[int], patching: Patching, error: bool, shifted: bool
    ) -> tuple[Tensor, Tensor]:
        """The correction and the logarithm of its expected error, both as fields."""
        rank = len(patching.size)
        if self.config.patches_overlap:
            correction = patching.blend(_written_by(state, *_writer(self.write, names, rank)))
        else:
            correction = patching.join(_written_by(state, *_writer(self.write, names)))
        if not error:
            return correction, correction.new_zeros(())
        # The expected error is read off the state, and does not shape it.
        log_error = _written_by(state.detach().abs().log1p(), *_writer(self.write_error, names))
        log_error = log_error.expand(*log_error.shape[:-1], patching.side**rank)
        if shifted:
            # Where errors are skewed, as rain's are, the members' centre is not the forecast.
            shift = _written_by(state.detach().tanh(), *_writer(self.write_shift, names))
            correction = correction + patching.join(shift * log_error.exp())
        return correction, patching.join(log_error)


def _inputs(
    context: Tensor, givens: Tensor, holes: Tensor | None, estimate: Estimate
) -> dict[int, Tensor]:
    """The fields [B, C, *grid] that there are to read, by their place in `Input`."""
    count, change, inputs = givens.shape[1], estimate.change, dict[int, Tensor]()
    if count:
        change = torch.zeros_like(context[:, -1, count:]) if change is None else change
        change = torch.cat([givens - context[:, -1, :count], change], 1)
    if change is not None:
        inputs[Input.EXPECTED_CHANGE] = change / estimate.change_scale
    if holes is not None:
        inputs[Input.HOLES] = holes.to(context.dtype)
    if estimate.climatology is not None:
        inputs[Input.CLIMATOLOGY] = estimate.climatology
    for lag in range(min(RECENT_CHANGES, context.shape[1] - 1)):
        earlier = context[:, -1 - lag] - context[:, -2 - lag]
        inputs[Input.NEWEST_CHANGE + lag] = earlier / estimate.change_scale
    return inputs


def _within_range(parameters: Tensor, places: Sequence[int]) -> Tensor:
    ends = tuple(1.0 if place in places else math.inf for place in range(parameters.shape[1]))
    end = per_channel(as_constant(ends, parameters.device, parameters.dtype), parameters.ndim - 2)
    return parameters.clamp(-end, end)


def _without_polar_rows(fields: Tensor, poles: Poles | None) -> Tensor:
    if poles is None or not fields.ndim:
        return fields
    dim = 2 + poles.axis
    return fields.narrow(dim, _POLAR_ROWS, fields.shape[dim] - 2 * _POLAR_ROWS)


@derived
def _writer(
    table: NameEmbedding, names: Sequence[int], halves: int = 0
) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """The matrix and bias that write these variables, and the shape that they give a site.

    That is [C, outputs], after an axis for each of the `halves` of a window that is tapered.
    The table is [names, D + 1, outputs], with the biases in its last rows.
    """
    writer = table(names)
    taper = window_taper(halves, writer.device).to(writer.dtype) if halves else writer.new_ones(1)
    matrix = rearrange(writer * taper.flatten(), "C D (H P) -> D (H C P)", H=len(taper))
    return matrix[:-1], matrix[-1], (*[2] * halves, len(names), writer.shape[-1] // len(taper))


def _written_by(state: Tensor, matrix: Tensor, bias: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.addmm(bias, state.flatten(0, -2), matrix).view(*state.shape[:-1], *shape)


def _mean(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.stack(tuple(parts)).mean(0)
