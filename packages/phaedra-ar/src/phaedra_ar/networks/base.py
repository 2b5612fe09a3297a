"""What the two networks share. Ids count from 0, with the streams last: [..., C, streams]."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from phaedra_ar.blocks.site import SiteTransformer
from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.networks.distributions import Prediction
from phaedra_ar.networks.heads import StreamHead
from phaedra_ar.tokens.layout import SequenceLayout


class SiteStates(NamedTuple):
    """Each site's `state` [B, N, ...], and the `anchors` [B, N, C, ...] that it predicts around.

    The sites are in the sequence's order.
    """

    state: Tensor
    anchors: Tensor

    def flattened(self) -> "SiteStates":
        """With one axis for the batch and the sites."""
        return SiteStates(self.state.flatten(0, 1), self.anchors.flatten(0, 1))


class TokenNetwork(nn.Module):
    """The sites of one pass do not see each other's new tokens, and so are predicted at once."""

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

    def informed(
        self, sites: SiteStates, frame: Tensor, layout: SequenceLayout, chosen: Tensor | slice
    ) -> SiteStates:
        """The `chosen` sites, once they have seen the earlier passes of `frame` [B, N, C, ...]."""
        return SiteStates(sites.state[:, chosen], sites.anchors[:, chosen])

    def anchor(self, anchors: Tensor, stream: int) -> Tensor:
        return anchors[..., stream]

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        """States [N, ...] to one slot for each of a site's tokens, [N, C, streams, site width]."""
        raise NotImplementedError

    def embedded(self, anchors: Tensor, new: Tensor, stream: int) -> Tensor:
        """What later tokens of a site read of the ids `new` [..., streams]."""
        return self.streams[stream].embed_token(new[..., stream], self.anchor(anchors, stream))

    def predict_sites(
        self, sites: SiteStates, new: Tensor, layout: SequenceLayout
    ) -> list[Prediction]:
        """Each stream's prediction [N, C, d] of `new` [N, C, streams], from earlier ids only."""
        slots = self.slots(sites.state, layout)
        tokens = torch.stack(
            [self.embedded(sites.anchors, new, s) for s in range(len(self.heads))], 2
        )
        states = self.site(slots.flatten(1, 2), tokens.flatten(1, 2)).view(slots.shape)
        heads = enumerate(self.streams)
        return [head(states[:, :, s], self.anchor(sites.anchors, s)) for s, head in heads]
