"""A field tokenizer on standardised fields, with the ids in a layout's order."""

from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_ar.errors import SurrogateError
from phaedra_ar.tokens.layout import SequenceLayout
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens


@dataclass
class StandardCodec:
    """It is no module, so the tokenizer's weights are not saved or trained with the model's.

    Fields are [..., C, *grid], and ids are [..., *token grid, C, streams].
    """

    tokenizer: PhaedraTokenizer | None = None

    def on(self, device: torch.device) -> PhaedraTokenizer:
        if self.tokenizer is None:
            raise SurrogateError("A model that drafts decodes its context. Give it its tokenizer.")
        return self.tokenizer if self.tokenizer.device == device else self.tokenizer.to(device)

    def encode(self, fields: Tensor, layout: SequenceLayout) -> Tensor:
        tokenizer = self.on(fields.device)
        tokens = tokenizer.encode(fields, 0.0, 1.0, layout.periodic, warn=False, rank=layout.rank)
        return _by_site(tokens, layout)

    def decode(self, sites: Tensor, layout: SequenceLayout, size: tuple[int, ...] | None) -> Tensor:
        ids = dict(zip(layout.streams, sites.movedim(-2, -2 - layout.rank).unbind(-1), strict=True))
        return self.on(sites.device).decode(PhaedraTokens(ids, periodic=layout.periodic, size=size))

    def round_trip(self, fields: Tensor, layout: SequenceLayout) -> tuple[Tensor, Tensor]:
        """The ids of fields, and what they decode to."""
        tokens, restored = self.on(fields.device).round_trip(
            fields.detach(), 0.0, 1.0, layout.periodic, warn=False, rank=layout.rank
        )
        return _by_site(tokens, layout), restored


def _by_site(tokens: PhaedraTokens, layout: SequenceLayout) -> Tensor:
    ids = torch.stack([tokens.streams[name] for name in layout.streams], -1)
    return ids.movedim(-2 - layout.rank, -2)
