"""What the two networks share. Ids count from 0, with the streams last: [..., C, streams]."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from phaedra_ar.blocks.site import SiteTransformer
from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.networks.heads import Prediction, StreamHead
from phaedra_ar.tokens.layout import SequenceLayout


class SiteStates(NamedTuple):
    """Each site's `state` [B, N, ...], and the ids [B, N, C, streams] that it predicts around."""

    state: Tensor
    anchors: Tensor

    def of_sites(self, chosen: Tensor | slice = slice(None)) -> "SiteStates":
        """With one axis for the batch and the sites."""
        return SiteStates(self.state.flatten(0, 1)[chosen], self.anchors.flatten(0, 1)[chosen])


class TokenNetwork(nn.Module):
    """Sites of one frame do not see each other's new tokens, so they are all predicted at once."""

    config: PhaedraARConfig
    heads: nn.ModuleList
    site: SiteTransformer

    @property
    def streams(self) -> list[StreamHead]:
        return list(self.heads)  # type: ignore[arg-type]

    def frames_needed(self, layout: SequenceLayout) -> int:
        return self.config.context

    def read_frames(
        self, context: Tensor, givens: Tensor, layout: SequenceLayout, parameters: Tensor | None
    ) -> SiteStates:
        """For the frame after `context` [B, T, *grid, C, streams], whose `givens` are known."""
        raise NotImplementedError

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        """States [N, ...] to one slot for each of a site's tokens, [N, C, streams, site width]."""
        raise NotImplementedError

    def predict(self, slots: Tensor, anchors: Tensor, new: Tensor) -> list[Prediction]:
        """Each stream's prediction [N, C, d] of `new` [N, C, streams], from earlier ids only."""
        tokens = [
            head.embed_token(new[..., s], anchors[..., s]) for s, head in enumerate(self.streams)
        ]
        states = self.site(slots.flatten(1, 2), torch.stack(tokens, 2).flatten(1, 2))
        states = states.view(slots.shape)
        return [head(states[:, :, s], anchors[..., s]) for s, head in enumerate(self.streams)]

    def predict_sites(
        self, sites: SiteStates, new: Tensor, layout: SequenceLayout
    ) -> list[Prediction]:
        return self.predict(self.slots(sites.state, layout), sites.anchors, new)
