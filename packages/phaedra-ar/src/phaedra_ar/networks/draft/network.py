"""The network that decodes its context, drafts the next field, and predicts tokens around that."""

import math

import torch
from torch import Tensor, nn

from phaedra_ar.batch import Conditions
from phaedra_ar.blocks.layers import NameEmbedding
from phaedra_ar.blocks.site import SiteTransformer
from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.grid.padding import extended
from phaedra_ar.grid.patches import to_patches
from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.networks.conditions import as_conditions
from phaedra_ar.networks.draft.drafter import Drafter, Dynamics
from phaedra_ar.networks.heads import AnchoredHead, CentredHead
from phaedra_ar.tokens.codec import StandardCodec
from phaedra_ar.tokens.layout import SequenceLayout

# Of a patch of the draft: its expected error, detail, change, level, and two of its rounding.
_PATCH_FEATURES = 6
# In deviations. Smaller sizes than this are all alike to the tokens.
_NEGLIGIBLE = 1e-3


class DraftNetwork(TokenNetwork):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config, self.codec, width = config, StandardCodec(), config.site_size
        self.drafter = Drafter(config)
        self.heads = nn.ModuleList(
            (CentredHead if config.network_version > 1 else AnchoredHead)(name, levels, width)
            for name, levels in zip(config.stream_names, config.stream_levels, strict=True)
        )
        features = _PATCH_FEATURES + sum(map(len, config.stream_levels))
        slots = len(self.heads) * width
        self.read_draft = nn.Sequential(
            nn.Linear(features, 2 * width), nn.GELU(), nn.Linear(2 * width, slots)
        )
        self.variable = NameEmbedding(len(config.variable_names), 1, slots, 0.0)
        self.site = SiteTransformer(config)

    def token_head(self) -> list[nn.Module]:
        """The parts that turn a draft into the tokens' distributions."""
        return [self.heads, self.read_draft, self.variable, self.site]

    def frames_needed(self, layout: SequenceLayout) -> int:
        shapes = self.config.linear_paths
        return 1 if layout.source is None else shapes[layout.source].get("context", 1)

    def decode(self, sites: Tensor, layout: SequenceLayout) -> Tensor:
        """Decodes to the size of the training grid, if that is what the ids cover."""
        shapes, patch = self.config.linear_paths, self._patch(sites, layout)
        size = None if layout.source is None else tuple(shapes[layout.source]["size"])
        fits = size and layout.grid == tuple(map(_sites_along, size, patch))
        return self.codec.decode(sites, layout, size if fits else None)

    def _patch(self, like: Tensor, layout: SequenceLayout) -> tuple[int, ...]:
        return self.codec.on(like.device).patch_shape(layout.rank)

    def read_frames(
        self, context: Tensor, givens: Tensor, layout: SequenceLayout, parameters: Tensor | None
    ) -> SiteStates:
        """The new frame's givens are inputs, and reach every site."""
        fields = self.decode(context[:, -self.config.context :], layout)
        new_givens = self.decode(givens, layout) if layout.givens else None
        conditions = as_conditions(parameters, layout, self.config, fields)
        return self.read_fields(fields, new_givens, self.drafter.dynamics(layout), conditions)

    def read_fields(
        self, context: Tensor, givens: Tensor | None, dynamics: Dynamics, parameters: Tensor
    ) -> SiteStates:
        """Does what `read_frames` does, for frames that are decoded already and have no holes."""
        layout = dynamics.layout
        draft = self.drafter(context, Conditions(parameters, givens), dynamics)
        last = context[:, -1]
        known = last[:, :0] if givens is None else givens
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
            features.append(head.unit_values()[anchors[..., s]])
        return SiteStates(torch.cat(features, -1).flatten(1, -3), anchors.flatten(1, -3))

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
