"""The prior of a known source: a linear stencil, fitted once and then left as it is.

With a = u - climatology, the change that it expects of the newest frame is

    sum over m of p_m (S_m * [a_t, a_t - a_(t-1), change of the givens] + w_m . point terms)
    + the edge stencils + any reaction term

where * convolves, p_0 is 1, and the other p_m are parameters or the step's length. At each point
the climatology is a mean, plus harmonics of the day and the year, plus a linear response to each
forcing. A trend is the response to time itself.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.errors import SurrogateError
from phaedra_ar.grid.caching import derived
from phaedra_ar.grid.holes import fill_holes, inpaint
from phaedra_ar.grid.padding import (
    CONVOLUTIONS,
    extended,
    per_channel,
    taken,
    windowed,
    with_margin,
)
from phaedra_ar.grid.poles import Poles
from phaedra_ar.prior import motion
from phaedra_ar.prior.base import Estimate
from phaedra_ar.prior.edges import edge_change
from phaedra_ar.prior.reaction import Reaction
from phaedra_tokenizer.inference.precision import full_precision

RADII = {1: 6, 2: 3, 3: 1}
# The stencil narrows until it has no more weights than this for each predicted channel.
_MOST_WEIGHTS = 420
HARMONICS = 4
# A CPU's convolution takes as long for one output channel as for this many.
_LANES = 8


def widest_radius(inputs: int, rank: int, most_weights: int) -> int:
    radii = range(RADII[rank] + 1)
    return max((r for r in radii if inputs * (2 * r + 1) ** rank <= most_weights), default=0)


@dataclass(frozen=True)
class PriorShape:
    """What a source's prior reads. The names are those of saved configs.

    Attributes:
        size: The grid that it was fitted on.
        channels, givens: How many there are. The givens come first.
        context: The frames that it reads.
        modulators: The places of the parameters that every weight is linear in.
        has_normals: It works on departures from a climatology, which ties it to its grid.
        clock: The places of the time of day's sine and cosine, if the climatology follows it.
        season: The same for the time of year.
        day_share, year_share: The time step, in days and in years.
        forcings: The places of the parameters that change in time and shift the climatology.
        forcings_jump: Some jump from frame to frame, so earlier frames get terms of their own.
        reverts: Departures from the climatology die away, as those of the weather do.
        reacts: It has a `Reaction`.
        moves: The frames are first moved along their optical flow.
        poles: The arguments of `Poles`, on a global grid.
        conserved: The places, among the predicted channels, of those whose mean is held.
        reads_means: It weighs the whole grid's mean too, as weather warms everywhere at once.
        inpaints: The holes are what is to be predicted, so they get the better, slower filling.
        edges: The axes whose two ends have stencils of their own.
    """

    size: tuple[int, ...]
    channels: int
    givens: int = 0
    context: int = 1
    modulators: tuple[int, ...] = ()
    has_normals: bool = False
    clock: tuple[int, ...] = ()
    day_share: float = 0.0
    conserved: tuple[int, ...] = ()
    reads_means: bool = False
    inpaints: bool = False
    edges: tuple[int, ...] = ()
    season: tuple[int, ...] = ()
    year_share: float = 0.0
    forcings: tuple[int, ...] = ()
    forcings_jump: bool = False
    reverts: bool = False
    reacts: bool = False
    moves: bool = False
    poles: dict[str, Any] | None = None

    @property
    def stencil_inputs(self) -> int:
        """The newest frame, its change from the one before, and the change of the givens."""
        return self.channels * min(self.context, 2) + self.givens

    @property
    def radius(self) -> int:
        inputs = self.stencil_inputs * (1 + len(self.modulators))
        return widest_radius(inputs, len(self.size), _MOST_WEIGHTS)

    @property
    def point_inputs(self) -> int:
        """A constant, the point's older history, its climatology with its change, and means."""
        return 1 + max(self.context - 2, 0) + 2 * self.has_normals + 3 * self.reads_means

    @property
    def follows_time(self) -> bool:
        return bool(self.clock or self.season or self.forcings)

    @property
    def harmonic_terms(self) -> int:
        return HARMONICS * (len(self.clock) + len(self.season))

    @property
    def climatology_terms(self) -> int:
        forced = len(self.forcings) + self.forcings_jump * (1 + len(self.forcings))
        return self.has_normals * (1 + self.harmonic_terms + forced)


class Terms(NamedTuple):
    """What the prior weighs.

    Attributes:
        stencil: What is convolved, [B, inputs, *grid].
        point: What each predicted point reads of itself, [B, predicted, inputs, *grid].
        modulators: A one and the parameters, [B, modulators].
    """

    stencil: Tensor
    point: Tensor
    modulators: Tensor
    climatology: Tensor | None


class LinearPrior(nn.Module):
    """Its tensors are buffers: `phaedra_ar.prior.fitting` sets them, and training leaves them."""

    conserved: Sequence[int]
    forcings: Sequence[int]
    stencil: Tensor
    point: Tensor
    normals: Tensor
    change_scale: Tensor
    scale: Tensor
    areas: Tensor
    edges: Tensor

    def __init__(self, shape: PriorShape) -> None:
        super().__init__()
        self.shape, self.context, self.conserved = shape, shape.context, shape.conserved
        self.forcings, self.poles = shape.forcings, Poles(**shape.poles) if shape.poles else None
        self.reverts, self.day_offset = shape.reverts, 0.0
        outputs = (shape.channels - shape.givens, 1 + len(shape.modulators))
        taps = [2 * shape.radius + 1] * len(shape.size)
        sizes = {
            "stencil": (*outputs, shape.stencil_inputs, *taps),
            "point": (*outputs, shape.point_inputs),
            "normals": (shape.climatology_terms, shape.channels, *shape.size),
            "change_scale": (shape.channels,),
            "scale": outputs[:1],
            "areas": shape.size if shape.conserved else (0,),
        }
        if shape.edges:
            sides, strip = (len(shape.edges), 2), (2 * shape.radius, *taps[1:])
            sizes["edges"] = (*sides, outputs[0], shape.radius, shape.stencil_inputs, *strip)
        for name, size in sizes.items():
            self.register_buffer(name, torch.empty(size))
        counts = (shape.channels, outputs[0], len(shape.modulators))
        self.reaction = Reaction(*counts) if shape.reacts else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weights in self.buffers(recurse=False):
            nn.init.zeros_(weights)
        for scale in (self.change_scale, self.scale, self.areas):
            nn.init.ones_(scale)

    def cropped(self, window: Sequence[slice], day_offset: float = 0.0) -> "LinearPrior":
        """The same prior on a part of its grid. Nothing is conserved within a part.

        The local time at the part's first point is ahead of the grid's by the angle `day_offset`.
        """
        part = copy.copy(self)
        part._buffers = self._buffers | {"normals": windowed(self.normals, window)}
        part.shape, part.conserved = replace(self.shape, conserved=()), ()
        part.poles, part.day_offset = None, day_offset
        return part

    def filled(self, context: Tensor, periodic: Sequence[bool]) -> Tensor:
        return (inpaint if self.shape.inpaints else fill_holes)(context, periodic)

    def moved(self, context: Tensor, periodic: Sequence[bool]) -> Tensor:
        if not self.shape.moves or context.shape[1] < 2:
            return context
        givens, predicted = context[:, :, : self.shape.givens], context[:, :, self.shape.givens :]
        with full_precision(context.device):
            return torch.cat([givens, motion.moved(predicted, periodic)], 2)

    def climatology_basis(self, parameters: Tensor, frames: int) -> Tensor:
        """A constant, the harmonics and the forcings, [B, frames, terms], up to the new frame."""
        shape, values = self.shape, parameters.flatten(2)[..., 0]
        steps = torch.arange(1 - frames, 1, device=values.device)
        orders = torch.arange(1, HARMONICS + 1, device=values.device)
        terms = [values.new_ones(values.shape[0], frames, 1)]
        cycles = (
            (shape.clock, shape.day_share, self.day_offset),
            (shape.season, shape.year_share, 0),
        )
        for places, share, offset in (cycle for cycle in cycles if cycle[0]):
            phase = torch.atan2(*taken(values, 1, places).unbind(1)) - offset
            angles = (phase[:, None] + 2 * math.pi * share * steps)[..., None] * orders
            terms += [angles.sin(), angles.cos()]
        if shape.forcings:
            forcings = taken(values, 1, shape.forcings)[:, None] * terms[0]
            earlier = torch.cat([terms[0], forcings], -1) * (steps < 0)[:, None]
            terms += [earlier, forcings] if shape.forcings_jump else [forcings]
        return torch.cat(terms, -1)

    def _excess(self, parameters: Tensor) -> Tensor:
        forcings = taken(parameters.flatten(2)[..., 0], 1, self.forcings)
        responses = self.normals[-len(self.forcings) :]
        return torch.tensordot(forcings - forcings.clamp(-1, 1), responses, 1)

    def with_margin(self, inputs: Tensor, periodic: Sequence[bool]) -> Tensor:
        """Adds the points that the stencil reads beyond the grid."""
        radius = self.shape.radius
        if self.poles is None:
            return with_margin(inputs, radius, periodic)
        wide = self.poles.across(inputs, radius, "changes")
        return extended(wide, 3 - self.poles.axis, radius, radius, True)

    def terms(self, context: Tensor, givens: Tensor, parameters: Tensor) -> Terms:
        """Reads a `context` [B, K, C, *grid] without holes, and the new frame's `givens`."""
        shape, climatology, frames = self.shape, None, context.shape[1]
        lags = [max(frames - lag, 0) for lag in range(shape.context, 0, -1)]
        forcing = [givens - context[:, -1, : shape.givens]] if shape.givens else []
        point = [torch.ones_like(context[:, :1])]
        if shape.has_normals:
            if context.shape[3:] != self.normals.shape[2:]:
                raise SurrogateError(f"The model knows each point of a grid {shape.size}. Use it.")
            basis = self.climatology_basis(parameters, frames + 1)
            usual = (basis @ self.normals.flatten(1)).unflatten(-1, context.shape[2:])
            context, climatology = context - usual[:, :-1], usual[:, -1]
            point += [usual[:, -1:], usual[:, -1:] - usual[:, -2:-1]]
        # The oldest frame stands in for any that are missing.
        context = taken(context, 1, lags)
        newest = context[:, -1]
        if shape.context > 2:
            point.append(newest[:, None] - context[:, :-2])
        if shape.reads_means:
            means = context.mean(tuple(range(3, context.ndim)), keepdim=True)
            summary = [means[:, -1], means[:, -1] - means[:, -2], means.mean(1)]
            point.append(torch.stack(summary, 1).expand(-1, -1, *newest.shape[1:]))
        recent = [newest - context[:, -2]] if shape.context > 1 else []
        modulators = context.new_ones(context.shape[0], 1)
        if shape.modulators:
            scalars = taken(parameters.flatten(2).mean(2), 1, shape.modulators)
            modulators = F.pad(scalars, (1, 0), value=1.0)
        return Terms(
            torch.cat([newest, *recent, *forcing], 1),
            torch.cat(point, 1)[:, :, shape.givens :].transpose(1, 2),
            modulators,
            climatology,
        )

    def forward(
        self, context: Tensor, givens: Tensor, parameters: Tensor, periodic: Sequence[bool]
    ) -> Estimate:
        rank = len(periodic)
        # A stencil's weights cancel to a small sum, which fewer digits would lose.
        with full_precision(context.device):
            terms = self.terms(context, givens, parameters)
            change = self.linear_change(terms, periodic)
            if self.reaction:
                inputs = Reaction.inputs(context[:, -1], terms.modulators, periodic)
                change = change + self.reaction(inputs).movedim(-1, 1)
            excess = self._excess(parameters) if self.forcings else None
        change_scale, scale = (per_channel(x[None], rank) for x in (self.change_scale, self.scale))
        return Estimate(change, change_scale, scale, terms.climatology, excess)

    def linear_change(self, terms: Terms, periodic: Sequence[bool]) -> Tensor:
        rank = len(periodic)
        change, weights = self._convolved(terms.stencil, periodic), self.point[:, 0]
        if self.shape.modulators:
            modulators = per_channel(terms.modulators[:, None], rank)
            change = (change.unflatten(1, self.point.shape[:2]) * modulators).sum(2)
            weights = (terms.modulators[:, None, :, None] * self.point).sum(2)
        change = change + (per_channel(weights, rank) * terms.point).sum(2)
        return change + self.at_edges(terms.stencil, periodic) if self.shape.edges else change

    def _convolved(self, inputs: Tensor, periodic: Sequence[bool]) -> Tensor:
        """With few outputs, neighbours along the last axis are computed as further channels."""
        rank, outputs = len(periodic), math.prod(self.point.shape[:2])
        run = math.gcd(inputs.shape[-1], _LANES) if inputs.is_cpu and outputs < _LANES else 1
        wide, strides = self.with_margin(inputs, periodic), (*[1] * (rank - 1), run)
        runs = CONVOLUTIONS[rank](wide, self._kernel(run), stride=strides)
        return runs.unflatten(1, (outputs, run)).movedim(2, -1).flatten(-2)

    @derived
    def _kernel(self, run: int) -> Tensor:
        """The stencil at each of `run` places along the last axis, [outputs * run, ...]."""
        shifted = [F.pad(self.stencil, (place, run - 1 - place)) for place in range(run)]
        return torch.stack(shifted, 2).flatten(0, 2)

    def at_edges(self, inputs: Tensor, periodic: Sequence[bool]) -> Tensor | int:
        """What the edge stencils add to the change."""
        return sum(
            edge_change(inputs, self.edges[place], axis, periodic)
            for place, axis in enumerate(self.shape.edges)
            if not periodic[axis] and inputs.shape[2 + axis] >= 2 * self.shape.radius
        )

    def cell_sizes(self, like: Tensor) -> Tensor:
        """The weights of a conserved mean. Another domain is taken only with even cells."""
        fits = self.areas.shape == like.shape[2:]
        return self.areas if fits else like.new_ones(like.shape[2:])
