"""Drafts the next frame as a field. All fields are standardised, with NaN at any holes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.configuration import PhaedraARConfig, places_of
from phaedra_ar.grids import fill_holes
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.networks.conditions import as_conditions
from phaedra_ar.networks.frame import FrameTransformer
from phaedra_ar.networks.in_context import outline_from_context
from phaedra_ar.networks.layers import NameEmbedding, ZeroLinear
from phaedra_ar.networks.linear import LinearPath, Outline, PathShape
from phaedra_ar.networks.patches import PATCH_SIDES, Patching, averaged_offsets

# The network reads this many changes between frames. Older ones reach it through the linear path.
RECENT_CHANGES = 3
_DETAIL_GAIN = 3


class Reads(IntEnum):
    """What is read of a variable besides its level, each with a matrix that starts at zero."""

    EXPECTED_CHANGE = 0
    HOLES = 1
    NORMAL = 2
    NEWEST_CHANGE = 3


class Draft(NamedTuple):
    """Of the predicted channels, [B, predicted, *grid].

    Attributes:
        fields: The new frame. It has values at the holes too.
        correction: The network's share of that, in units of `scale`.
        log_error: The mean absolute error that it expects, in units of `scale`.
    """

    fields: Tensor
    correction: Tensor
    log_error: Tensor
    scale: Tensor


@dataclass(frozen=True)
class Law:
    """One of `config.laws`. The model keeps its row of weights, and not its linear path."""

    number: int
    path: LinearPath


class Drafter(nn.Module):
    """The new frame is the last one, plus the linear path's change, plus the network's."""

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config, rank, width = config, len(config.grid), config.hidden_size
        names, points = len(config.variable_names), PATCH_SIDES[rank] ** rank
        spread = (2 * points * len(config.variables)) ** -0.5
        self.read_level = NameEmbedding(names, 2 * points, width, spread)
        kinds = Reads.NEWEST_CHANGE + RECENT_CHANGES
        self.read_more = NameEmbedding(names, kinds * points, width, 0.0)
        self.read_edges = ZeroLinear(points, width, bias=False)
        self.condition = NameEmbedding(len(config.parameter_names), 1, width, 0.3)
        # A row for each number of frames of an unknown source, then one for each known source.
        self.source = NameEmbedding(RECENT_CHANGES + 1 + len(config.linear_paths), 1, width, 0.1)
        if config.laws:
            self.laws = NameEmbedding(len(config.laws), 1, width, 0.1)
        self.gains = ZeroLinear(width, (config.num_hidden_layers + 1) * width, bias=False)
        self.frame = FrameTransformer(config)
        self.write = NameEmbedding(names, width + 1, points, 0.0)
        self.write_error = NameEmbedding(names, width + 1, 1, 0.0)
        self.paths = nn.ModuleList(LinearPath(PathShape(**one)) for one in config.linear_paths)

    def path(self, layout: SequenceLayout) -> LinearPath | None:
        return None if layout.source is None else self.paths[layout.source]  # type: ignore[return-value]

    @staticmethod
    def source_row(source: int | None, frames: int) -> int:
        return min(frames - 1, RECENT_CHANGES) if source is None else RECENT_CHANGES + 1 + source

    def forward(
        self,
        context: Tensor,
        layout: SequenceLayout,
        parameters: Tensor | None = None,
        givens: Tensor | None = None,
        offsets: Sequence[int] | None = None,
        law: Law | None = None,
    ) -> Draft:
        """The frame after `context` [B, K, C, *grid], which runs from old to new.

        Args:
            givens: Those of the new frame. Without them they stay as they were.
            offsets: Of the patches. Without them, the draft is the mean over several.
            law: Stands in for the layout's source, in pretraining.
        """
        path, count = law.path if law else self.path(layout), len(layout.givens)
        if path is None and len(layout.variables) > len(self.config.placeholders) > 0:
            return self._in_groups(context, layout, offsets)
        context = context[:, -(path.shape.context if path else self.config.context) :]
        conditions = as_conditions(parameters, layout, self.config, context)
        filled = (path.filled if path else fill_holes)(context, layout.periodic)
        holes, context = None if filled is context else context[:, -1].isnan(), filled
        givens = context[:, -1, :count] if givens is None else fill_holes(givens, layout.periodic)
        if path:
            outline = path(context, givens, conditions, layout)
        else:
            outline = outline_from_context(context, layout)
        inputs = _inputs(context, givens, holes, outline)
        row = self.source.weight[self.source_row(layout.source, context.shape[1])]
        row = self.laws.weight[law.number] if law else row
        several = [offsets] if offsets is not None else averaged_offsets(layout.rank)
        patchings = [Patching(context.shape[3:], layout.periodic, one) for one in several]
        correction, log_error = self._corrected(
            context[:, -1], inputs, self._embedded(conditions, layout, row), patchings, layout
        )
        change = outline.scale * correction + (0 if outline.change is None else outline.change)
        if path and path.shape.conserved:
            change = change - path.mean_change(change, None if holes is None else holes[:, count:])
        return Draft(context[:, -1, count:] + change, correction, log_error, outline.scale)

    def _in_groups(
        self, context: Tensor, layout: SequenceLayout, offsets: Sequence[int] | None
    ) -> Draft:
        """More unknown variables than there are placeholders are drafted a few at a time."""
        drafts, names = [], self.config.placeholders
        for group in context[:, :, len(layout.givens) :].split(len(names), 2):
            part = replace(layout, variables=tuple(names[: group.shape[2]]), givens=())
            drafts.append(self(group, part, offsets=offsets))
        return Draft(*(torch.cat(parts, 1) for parts in zip(*drafts, strict=True)))

    def _embedded(self, conditions: Tensor, layout: SequenceLayout, row: Tensor) -> Tensor:
        """[B, *token grid or ones, D]."""
        if not layout.parameters:
            # FSDP cannot average the gradient of a table without rows.
            return row.view(1, *[1] * layout.rank, -1)
        directions = self.condition(places_of(layout.parameters, self.config.parameter_names))
        return conditions.movedim(1, -1).to(directions) @ directions[:, 0] + row

    def _reader(self, kinds: list[int], names: list[int]) -> Tensor:
        """[inputs, D], for the level and then each of the `kinds`."""
        level, detail = self.read_level(names).chunk(2, 1)
        # A patch's departure from its mean is small beside the level, and gets larger steps.
        level = level + _DETAIL_GAIN * (detail - detail.mean(1, keepdim=True))
        more = self.read_more(names).unflatten(1, (-1, level.shape[1]))[:, kinds]
        return torch.cat([level[:, None], more], 1).transpose(0, 1).flatten(0, 2)

    def _corrected(
        self,
        newest: Tensor,
        inputs: dict[int, Tensor],
        conditions: Tensor,
        patchings: list[Patching],
        layout: SequenceLayout,
    ) -> tuple[Tensor, Tensor]:
        names = self.config.rows_of(layout)
        reader, fields = self._reader(list(inputs), names), torch.cat([newest, *inputs.values()], 1)
        x = torch.cat([patching.cut(fields) for patching in patchings]).flatten(-2)
        x = x.to(reader.dtype) @ reader
        if not all(layout.periodic):
            beyond = torch.cat([patching.beyond_edges(x) for patching in patchings])
            x = x + self.read_edges(beyond).repeat_interleave(len(newest), 0)
        conditions = torch.cat([conditions] * len(patchings)) if layout.parameters else conditions
        overall = conditions.mean(tuple(range(1, x.ndim - 1)), keepdim=True)
        *gains, last_gain = (1 + self.gains(overall)).split(x.shape[-1], -1)
        if conditions.shape != overall.shape:
            conditions = F.interpolate(conditions.movedim(-1, 1), x.shape[1:-1]).movedim(1, -1)
        x = self.frame((x + conditions)[:, None], patchings[0].wraps, gains) * last_gain
        predicted = names[len(layout.givens) :]
        correction = _written(x, self.write(predicted))
        # The expected error is read off the state, and does not shape it.
        log_error = _written(x.detach().abs().log1p(), self.write_error(predicted))
        return (
            _averaged(correction, patchings).to(newest.dtype),
            _averaged(log_error.expand_as(correction), patchings).to(newest.dtype),
        )


def _inputs(
    context: Tensor, givens: Tensor, holes: Tensor | None, outline: Outline
) -> dict[int, Tensor]:
    """The fields [B, C, *grid] that there are to read, by their place in `Reads`."""
    count, inputs = givens.shape[1], dict[int, Tensor]()
    if outline.change is not None or count:
        change = outline.change
        change = torch.zeros_like(context[:, -1, count:]) if change is None else change
        expected = torch.cat([givens - context[:, -1, :count], change], 1)
        inputs[Reads.EXPECTED_CHANGE] = expected / outline.change_scale
    if holes is not None:
        inputs[Reads.HOLES] = holes.to(context.dtype)
    if outline.normal is not None:
        inputs[Reads.NORMAL] = outline.normal
    changes = context[:, -1 - RECENT_CHANGES :].diff(dim=1).flip(1) / outline.change_scale[:, None]
    return inputs | dict(enumerate(changes.unbind(1), Reads.NEWEST_CHANGE))


def _written(x: Tensor, writer: Tensor) -> Tensor:
    """[..., C, outputs] by each variable's matrix [C, D + 1, outputs], whose last row is a bias."""
    matrix = writer.permute(0, 2, 1).flatten(0, 1)
    return F.linear(x, matrix[:, :-1], matrix[:, -1]).unflatten(-1, (len(writer), -1))


def _averaged(patches: Tensor, patchings: list[Patching]) -> Tensor:
    parts = zip(patchings, patches.chunk(len(patchings)), strict=True)
    return torch.stack([patching.join(part) for patching, part in parts]).mean(0)
