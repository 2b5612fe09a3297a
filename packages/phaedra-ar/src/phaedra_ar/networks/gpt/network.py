"""The network whose frame transformer reads the ids themselves, as `compact-flows` does."""

import torch
from einops import rearrange
from torch import Tensor, nn

from phaedra_ar.blocks.frame import FrameTransformer
from phaedra_ar.blocks.layers import NameEmbedding
from phaedra_ar.blocks.site import SiteTransformer
from phaedra_ar.configuration import PhaedraARConfig, places_of
from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.networks.conditions import as_conditions
from phaedra_ar.networks.heads import ScalarHead, StreamHead
from phaedra_ar.tokens.layout import SequenceLayout


class GPT(TokenNetwork):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config = config
        self.heads = nn.ModuleList(
            (ScalarHead if len(levels) == 1 else StreamHead)(name, levels, config.site_size)
            for name, levels in zip(config.stream_names, config.stream_levels, strict=True)
        )
        names, width = len(config.variable_names), config.hidden_size
        features = sum(head.frame_features for head in self.streams)
        self.read = NameEmbedding(
            names, features + 1, width, (features * len(config.variables)) ** -0.5
        )
        self.write = NameEmbedding(names, width, len(self.heads) * config.site_size, width**-0.5)
        self.condition = NameEmbedding(len(config.parameter_names), 1, width, 0.3)
        self.frame, self.site = FrameTransformer(config), SiteTransformer(config)

    def read_frames(
        self, context: Tensor, givens: Tensor, layout: SequenceLayout, parameters: Tensor | None
    ) -> SiteStates:
        """A new given reaches only its own site, through the site transformer.

        Where there are fewer frames than `config.context`, the oldest stands in for the rest.
        """
        lags = range(1, self.config.context + 1)
        context = context[:, [max(context.shape[1] - lag, 0) for lag in lags]]
        features = [
            head.describe_frame(context[..., s], layout.periodic)
            for s, head in enumerate(self.streams)
        ]
        features.append(torch.ones_like(features[0][..., :1]))
        reader = self.read(self.config.rows_of(layout))
        frames = torch.cat(features, -1).flatten(-2) @ reader.flatten(0, 1)
        conditions = as_conditions(parameters, layout, self.config, context)
        if layout.parameters:
            directions = self.condition(places_of(layout.parameters, self.config.parameter_names))
            frames = frames + (conditions.movedim(1, -1).to(directions) @ directions[:, 0])[:, None]
        state = self.frame(frames, layout.periodic)
        return SiteStates(state.flatten(1, 2), context[:, 0].flatten(1, 2))

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        writer = self.write(self.config.rows_of(layout))
        slots = state @ rearrange(writer, "C D E -> D (C E)")
        return slots.unflatten(-1, (len(layout.variables), len(self.heads), -1))
