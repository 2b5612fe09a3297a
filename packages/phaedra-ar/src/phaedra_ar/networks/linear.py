"""The linear path: the part of a step that least squares can find, fitted to each source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.errors import SurrogateError
from phaedra_ar.grids import CONVOLUTIONS, fill_holes, inpaint, per_channel, with_margin
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.networks.edges import edge_change

RADII = {1: 6, 2: 3, 3: 1}
# The stencil narrows until it has no more weights than this for each predicted channel.
_MOST_WEIGHTS = 420
DAILY_HARMONICS = 4


def widest_radius(inputs: int, rank: int, most_weights: int) -> int:
    radii = range(RADII[rank] + 1)
    return max((r for r in radii if inputs * (2 * r + 1) ** rank <= most_weights), default=0)


@dataclass(frozen=True)
class PathShape:
    """What a source's linear path reads.

    Attributes:
        size: The fields' grid.
        channels, givens: How many there are. The givens come first.
        context: The frames that it reads.
        modulators: The places of the parameters that every weight is linear in.
        has_normals: It works on departures from each point's usual value.
        clock: The places of the time of day's sine and cosine, if the normals follow it.
        day_share: The time step, in days.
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
        """A constant, the point's older history, its normal with that one's change, and means."""
        return 1 + max(self.context - 2, 0) + 2 * self.has_normals + 3 * self.reads_means

    @property
    def normal_terms(self) -> int:
        return self.has_normals * (1 + 2 * DAILY_HARMONICS * bool(self.clock))


class Terms(NamedTuple):
    """What is weighted: [B, inputs, *grid], [B, predicted, inputs, *grid] and [B, modulators]."""

    stencil: Tensor
    point: Tensor
    modulators: Tensor
    normal: Tensor | None


class Outline(NamedTuple):
    """What the network starts from. The scales broadcast against the fields.

    Attributes:
        change: The expected one of the predicted channels, if there is a linear path.
        change_scale: How much each channel usually changes in a step.
        scale: The size of what is left for the network, in each predicted channel.
        normal: Each point's usual value at the new frame's time.
    """

    change: Tensor | None
    change_scale: Tensor
    scale: Tensor
    normal: Tensor | None = None


class LinearPath(nn.Module):
    """Its tensors are buffers: `phaedra_ar.fitting` sets them, and training leaves them."""

    stencil: Tensor
    point: Tensor
    normals: Tensor
    change_scale: Tensor
    scale: Tensor
    areas: Tensor
    edges: Tensor

    def __init__(self, shape: PathShape) -> None:
        super().__init__()
        self.shape, outputs = shape, (shape.channels - shape.givens, 1 + len(shape.modulators))
        taps = [2 * shape.radius + 1] * len(shape.size)
        sizes = {
            "stencil": (*outputs, shape.stencil_inputs, *taps),
            "point": (*outputs, shape.point_inputs),
            "normals": (shape.normal_terms, shape.channels, *shape.size),
            "change_scale": (shape.channels,),
            "scale": outputs[:1],
            "areas": shape.size if shape.conserved else (0,),
        }
        if shape.edges:
            sides, strip = (len(shape.edges), 2), (2 * shape.radius, *taps[1:])
            sizes["edges"] = (*sides, outputs[0], shape.radius, shape.stencil_inputs, *strip)
        for name, size in sizes.items():
            self.register_buffer(name, torch.empty(size))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weights in self.buffers():
            nn.init.zeros_(weights)
        for scale in (self.change_scale, self.scale, self.areas):
            nn.init.ones_(scale)

    def filled(self, context: Tensor, periodic: Sequence[bool]) -> Tensor:
        return (inpaint if self.shape.inpaints else fill_holes)(context, periodic)

    def normal_basis(self, conditions: Tensor, frames: int) -> Tensor:
        """[B, frames, terms], for the frames that end with the new one."""
        constant = conditions.new_ones(len(conditions), frames, 1)
        if not self.shape.clock:
            return constant
        sine, cosine = conditions.flatten(2)[:, list(self.shape.clock), 0].unbind(1)
        steps = torch.arange(1 - frames, 1, device=conditions.device)
        phases = torch.atan2(sine, cosine)[:, None] + 2 * math.pi * self.shape.day_share * steps
        angles = phases[..., None] * torch.arange(1, DAILY_HARMONICS + 1, device=phases.device)
        return torch.cat([constant, angles.sin(), angles.cos()], -1)

    def terms(self, context: Tensor, givens: Tensor, conditions: Tensor) -> Terms:
        """Of a `context` [B, K, C, *grid] without holes, and the new frame's `givens`."""
        shape, normal = self.shape, None
        # The oldest frame stands in for any that are missing.
        lags = range(shape.context, 0, -1)
        if context.shape[1] != shape.context:
            context = context[:, [max(context.shape[1] - lag, 0) for lag in lags]]
        forcing = givens - context[:, -1, : shape.givens]
        point = [torch.ones_like(context[:, :1])]
        if shape.has_normals:
            if context.shape[3:] != self.normals.shape[2:]:
                raise SurrogateError(f"The model knows each point of a grid {shape.size}. Use it.")
            basis = self.normal_basis(conditions, shape.context + 1)
            normals = torch.tensordot(basis, self.normals, 1).to(context.dtype)
            context, normal = context - normals[:, :-1], normals[:, -1]
            point += [normals[:, -1:], normals[:, -1:] - normals[:, -2:-1]]
        newest = context[:, -1]
        point.append(newest[:, None] - context[:, :-2])
        if shape.reads_means:
            means = context.mean(tuple(range(3, context.ndim)), keepdim=True)
            summary = [means[:, -1], means[:, -1] - means[:, -2], means.mean(1)]
            point.append(torch.stack(summary, 1).expand(-1, -1, *newest.shape[1:]))
        recent = [newest - context[:, -2]] if shape.context > 1 else []
        scalars = conditions.flatten(2).mean(2)[:, list(shape.modulators)]
        return Terms(
            torch.cat([newest, *recent, forcing], 1),
            torch.cat(point, 1)[:, :, shape.givens :].transpose(1, 2),
            F.pad(scalars, (1, 0), value=1.0),
            normal,
        )

    def forward(
        self, context: Tensor, givens: Tensor, conditions: Tensor, layout: SequenceLayout
    ) -> Outline:
        # A stencil's weights cancel to a small sum, which 16 bits would lose.
        with torch.autocast(context.device.type, enabled=False):
            terms, rank = self.terms(context, givens, conditions), layout.rank
            wide = with_margin(terms.stencil, self.shape.radius, layout.periodic)
            near = CONVOLUTIONS[rank](wide, self.stencil.flatten(0, 1).to(wide.dtype))
            weights = torch.einsum("bm,cmi->bci", terms.modulators, self.point.to(wide.dtype))
            modulators = per_channel(terms.modulators[:, None], rank)
            change = near.unflatten(1, self.point.shape[:2])
            change = (change * modulators).sum(2) if self.shape.modulators else near
            change = change + (per_channel(weights, rank) * terms.point).sum(2)
            if self.shape.edges:
                change = change + self.at_edges(terms.stencil, layout.periodic)
        scales = (per_channel(scale[None], rank) for scale in (self.change_scale, self.scale))
        return Outline(change, next(scales), next(scales), terms.normal)

    def at_edges(self, inputs: Tensor, periodic: Sequence[bool]) -> Tensor | int:
        """What the edge stencils add to the change."""
        return sum(
            edge_change(inputs, self.edges[place].to(inputs.dtype), axis, periodic)
            for place, axis in enumerate(self.shape.edges)
            if not periodic[axis] and inputs.shape[2 + axis] >= 2 * self.shape.radius
        )

    def mean_change(self, change: Tensor, holes: Tensor | None) -> Tensor:
        """The area-weighted mean of the conserved channels' `change`, and 0 for the others."""
        axes, areas = (
            tuple(range(2, change.ndim)),
            self.areas if holes is None else self.areas * ~holes,
        )
        held = torch.zeros_like(self.scale)
        held[list(self.shape.conserved)] = 1
        mean = (change * areas).sum(axes) / areas.expand_as(change).sum(axes).clamp(min=1e-12)
        return per_channel(mean * held, len(axes))
