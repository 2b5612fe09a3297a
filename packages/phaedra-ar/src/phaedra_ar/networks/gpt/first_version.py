"""The GPT of formats 1 and 2, such as `compact-flows`. Its sites do not see each other.

It also serves tokenizers that have no amplitude. It takes only planes.
"""

import torch
from einops import rearrange
from torch import Tensor, nn

from phaedra_ar.blocks.frame import FrameTransformer
from phaedra_ar.blocks.layers import NameEmbedding
from phaedra_ar.blocks.site import SiteTransformer
from phaedra_ar.configuration import PhaedraARConfig, places_of
from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.networks.conditions import as_conditions
from phaedra_ar.networks.distributions import Prediction
from phaedra_ar.networks.heads import LEAST_LOG_SCALE, StreamHead
from phaedra_ar.tokens.layout import SequenceLayout


class DigitsHead(StreamHead):
    @property
    def frame_features(self) -> int:
        return len(self.levels)

    def describe_frame(self, ids: Tensor, periodic: tuple[bool, ...]) -> Tensor:
        """What the frame level reads of ids [B, T, h, w, C]."""
        return 0.2 * self.unit_values()[ids]


class ScalarHead(DigitsHead):
    """A stream of one finely divided digit, predicted by its change from the last frame."""

    token_features, frame_features = 2, 5

    def describe_frame(self, ids: Tensor, periodic: tuple[bool, ...]) -> Tensor:
        level, features = self.values[ids, 0], []
        for dim, wraps in zip((2, 3), periodic, strict=True):
            first, last = level.narrow(dim, 0, 1), level.narrow(dim, -1, 1)
            steps = level.diff(1, dim, *((last, first) if wraps else (first, last)))
            features += [
                -2 * steps.narrow(dim, 0, level.shape[dim]),
                2 * steps.narrow(dim, 1, level.shape[dim]),
            ]
        return torch.stack([level, *features], -1)

    def embed_token(self, ids: Tensor, before: Tensor) -> Tensor:
        change = self.values[ids] - self.values[before]
        return self.embed(torch.cat([change, torch.asinh(8 * change)], -1))

    def forward(self, state: Tensor, before: Tensor) -> Prediction:
        shift, log_scale = self.out(state).float().chunk(2, -1)
        centre = self.digits[before] + shift * self.levels[0] / 64
        return Prediction(centre, (log_scale + 1).clamp(LEAST_LOG_SCALE, 8), self._top())

    def token_loss(self, prediction: Prediction, ids: Tensor, balanced: bool) -> Tensor:
        if not balanced:
            return super().token_loss(prediction, ids, balanced)
        # The likelihood alone lets hard sites widen their spread and stop learning their centre.
        spread = Prediction(prediction.centre.detach(), prediction.log_scale, prediction.top)
        distance = (self.digits[ids] - prediction.centre).abs()[..., 0] * 1024 / self.levels[0]
        return distance + 0.1 * super().token_loss(spread, ids, balanced=False)


class FirstGPT(TokenNetwork):
    streams: list[DigitsHead]  # type: ignore[assignment]

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config = config
        self.heads = nn.ModuleList(
            (ScalarHead if len(levels) == 1 else DigitsHead)(name, levels, config.site_size)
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
        return SiteStates(layout.in_order(state), layout.in_order(context[:, 0]))

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        writer = self.write(self.config.rows_of(layout))
        slots = state @ rearrange(writer, "C D E -> D (C E)")
        return slots.unflatten(-1, (len(layout.variables), len(self.heads), -1))
