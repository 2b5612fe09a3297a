"""The network that decodes its context, drafts the next field, and predicts tokens around that."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.errors import SurrogateError
from phaedra_ar.grids import extended, fill_holes
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.networks.base import Reading, TwoLevels
from phaedra_ar.networks.draft import Drafter
from phaedra_ar.networks.heads import AnchoredHead
from phaedra_ar.networks.layers import NameEmbedding
from phaedra_ar.networks.patches import to_patches
from phaedra_ar.networks.site import SiteTransformer
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens

# Of a patch of the draft: its expected error, detail, change, level, and two of its rounding.
_PATCH_FEATURES = 6
# In deviations. Smaller sizes than this are all alike to the tokens.
_NEGLIGIBLE = 1e-3


@dataclass
class StandardCodec:
    """A tokenizer on standardised fields. It is no module, so its weights are not the model's."""

    tokenizer: PhaedraTokenizer | None = None

    def on(self, device: torch.device) -> PhaedraTokenizer:
        if self.tokenizer is None:
            raise SurrogateError("A model that drafts decodes its context. Give it its tokenizer.")
        return self.tokenizer if self.tokenizer.device == device else self.tokenizer.to(device)

    def decode(self, sites: Tensor, layout: SequenceLayout, size: tuple[int, ...] | None) -> Tensor:
        """Ids [..., *token grid, C, streams] to fields [..., C, *grid]."""
        ids = dict(zip(layout.streams, sites.movedim(-2, -2 - layout.rank).unbind(-1), strict=True))
        tokens = PhaedraTokens(ids, periodic=layout.periodic, size=size)
        return self.on(sites.device).decode(tokens)

    def round_trip(self, fields: Tensor, layout: SequenceLayout) -> tuple[Tensor, Tensor]:
        """The ids [..., *token grid, C, streams] of fields, and what they decode to."""
        tokens, restored = self.on(fields.device).round_trip(
            fields.detach(), 0.0, 1.0, layout.periodic, warn=False, rank=layout.rank
        )
        ids = torch.stack([tokens.streams[name] for name in layout.streams], -1)
        return ids.movedim(-2 - layout.rank, -2), restored


class DraftingNetwork(TwoLevels):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config, self.codec, width = config, StandardCodec(), config.site_size
        self.drafter = Drafter(config)
        self.heads = nn.ModuleList(
            AnchoredHead(name, levels, width)
            for name, levels in zip(config.stream_names, config.stream_levels, strict=True)
        )
        features = _PATCH_FEATURES + sum(map(len, config.stream_levels))
        slots = len(self.heads) * width
        self.read_draft = nn.Sequential(
            nn.Linear(features, 2 * width), nn.GELU(), nn.Linear(2 * width, slots)
        )
        self.variable = NameEmbedding(len(config.variable_names), 1, slots, 0.0)
        self.site = SiteTransformer(config)

    def decode(self, sites: Tensor, layout: SequenceLayout) -> Tensor:
        path, patch = self.drafter.path(layout), self._patch(sites, layout)
        size = tuple(path.shape.size) if path else None
        fits = size and layout.grid == tuple(map(_sites_along, size, patch))
        return self.codec.decode(sites, layout, size if fits else None)

    def _patch(self, like: Tensor, layout: SequenceLayout) -> tuple[int, ...]:
        return self.codec.on(like.device).patch_shape(layout.rank)

    def read_frames(
        self, context: Tensor, givens: Tensor, layout: SequenceLayout, parameters: Tensor | None
    ) -> Reading:
        """The new frame's givens are inputs, and reach every site."""
        fields = self.decode(context[:, -self.config.context :], layout)
        new_givens = self.decode(givens, layout) if layout.givens else None
        return self.read_fields(fields, new_givens, layout, parameters)

    def read_fields(
        self,
        context: Tensor,
        givens: Tensor | None,
        layout: SequenceLayout,
        parameters: Tensor | None,
    ) -> Reading:
        """As `read_frames`, of frames that are decoded already."""
        draft = self.drafter(context, layout, parameters, givens)
        last = fill_holes(context[:, -1], layout.periodic)
        known = last[:, :0] if givens is None else fill_holes(givens, layout.periodic)
        fields = torch.cat([known, draft.fields], 1)
        errors = torch.cat([torch.zeros_like(known), draft.log_error.exp() * draft.scale], 1)
        anchors, rounded = self.codec.round_trip(fields, layout)
        error, new, change, rounding = (
            self._token_patches(x, layout)
            for x in (errors, fields, fields - last, fields - rounded)
        )
        level = new.mean(-1, keepdim=True)
        features = [
            *map(_log_size, (error, new - level, change, rounding)),
            level / 2,
            torch.asinh(rounding.mean(-1, keepdim=True) * 100),
        ]
        for s, head in enumerate(self.streams):
            features.append(head.values[anchors[..., s]] / head.values.abs().amax(0))
        return Reading(torch.cat(features, -1).flatten(1, -3), anchors.flatten(1, -3))

    def _token_patches(self, fields: Tensor, layout: SequenceLayout) -> Tensor:
        patch = self._patch(fields, layout)
        for dim, side in enumerate(patch, 2):
            fields = extended(fields, dim, 0, -fields.shape[dim] % side, False)
        return to_patches(fields, patch)

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        names = self.variable(self.config.rows_of(layout))[:, 0]
        return (self.read_draft(state.to(names.dtype)) + names).unflatten(-1, (len(self.heads), -1))


def _sites_along(points: int, side: int) -> int:
    return math.ceil(points / side)


def _log_size(patches: Tensor) -> Tensor:
    return (patches.square().mean(-1, keepdim=True) + _NEGLIGIBLE**2).log() / 4 + 1.5
