"""The two levels joined, on ids from 0 with the streams last: [B, T, h, w, C, streams]."""

import torch
from einops import rearrange
from torch import Tensor, nn

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.errors import SurrogateError
from phaedra_ar.frame import FrameTransformer
from phaedra_ar.heads import Prediction, ScalarHead, StreamHead
from phaedra_ar.layers import NameEmbedding
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.site import SiteTransformer


class TwoLevelNetwork(nn.Module):
    """Sites of one frame do not see each other's new tokens, so they are all predicted at once."""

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

    @property
    def streams(self) -> list[StreamHead]:
        return list(self.heads)  # type: ignore[arg-type]

    def read_frames(
        self, context: Tensor, layout: SequenceLayout, parameters: Tensor | None
    ) -> Tensor:
        """The state [B, h w, D] that predicts the frame after `context`, which runs old to new.

        Where there are fewer frames than `config.context`, the oldest stands in for the rest.
        """
        lags = range(1, self.config.context + 1)
        context = context[:, [max(context.shape[1] - lag, 0) for lag in lags]]
        features = [
            head.describe_frame(context[..., s], layout.periodic)
            for s, head in enumerate(self.streams)
        ]
        features.append(torch.ones_like(features[0][..., :1]))
        reader = self.read(_places(layout.variables, self.config.variable_names))
        frames = torch.cat(features, -1).flatten(-2) @ reader.flatten(0, 1)
        if layout.parameters or (parameters is not None and parameters.numel()):
            frames = frames + self._conditions(parameters, layout, len(context))[:, None]
        return self.frame(frames, layout.periodic).flatten(1, 2)

    def _conditions(self, parameters: Tensor | None, layout: SequenceLayout, batch: int) -> Tensor:
        scalars, defaults = (batch, len(layout.parameters)), self.config.parameter_defaults
        if parameters is None and all(name in defaults for name in layout.parameters):
            values = [defaults[name] for name in layout.parameters]
            parameters = self.condition.weight.new_tensor(values).expand(scalars)
        if parameters is None or parameters.shape not in (scalars, (*scalars, *layout.grid)):
            raise SurrogateError(
                f"Pass parameters of the shape {scalars} or {(*scalars, *layout.grid)}, for "
                f"{layout.parameters}."
            )
        directions = self.condition(_places(layout.parameters, self.config.parameter_names))[:, 0]
        fields = parameters if parameters.ndim == 4 else parameters[..., None, None]
        return fields.movedim(1, -1).to(directions.dtype) @ directions

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        """States [N, D] to one slot for each of a site's tokens, [N, C, streams, site width]."""
        writer = self.write(_places(layout.variables, self.config.variable_names))
        slots = state @ rearrange(writer, "C D E -> D (C E)")
        return slots.unflatten(-1, (len(layout.variables), len(self.heads), -1))

    def predict(self, slots: Tensor, before: Tensor, new: Tensor) -> list[Prediction]:
        """Each stream's prediction [N, C, d] of `new` [N, C, streams], from earlier ids only."""
        tokens = [
            head.embed_token(new[..., s], before[..., s]) for s, head in enumerate(self.streams)
        ]
        states = self.site(slots.flatten(1, 2), torch.stack(tokens, 2).flatten(1, 2)).view(
            slots.shape
        )
        return [head(states[:, :, s], before[..., s]) for s, head in enumerate(self.streams)]


def _places(names: tuple[str, ...], known: list[str]) -> list[int]:
    if unknown := [name for name in names if name not in known]:
        raise SurrogateError(
            f"The model does not know {unknown}; it knows {known}. Fine-tune it on them."
        )
    return [known.index(name) for name in names]
