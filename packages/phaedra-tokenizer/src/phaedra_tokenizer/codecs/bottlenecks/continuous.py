"""No quantiser: the error that the backbone has by itself (SM.1)."""

import torch
from torch import Tensor

from phaedra_tokenizer.codecs.bottlenecks.base import Bottleneck, Ids
from phaedra_tokenizer.codecs.stream import Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic


class Continuous(Bottleneck):
    """Each latent channel is a stream of float32 values. There is no KL term."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.inputs = self.outputs = channels = config.code_size
        self.sizes = {f"latent_{i}": None for i in range(channels)}
        self.quant_conv, self.post_quant_conv = (GridConv(channels, channels, 3) for _ in range(2))

    def streams(self) -> list[Stream]:
        return []

    def quantize(self, encoded: Tensor, periodic: Periodic) -> tuple[Ids, Tensor, float]:
        latents = dict(zip(self.sizes, self.quant_conv(encoded, periodic).unbind(1), strict=True))
        return latents, self.decode(latents, periodic), 0.0

    def decode(self, ids: Ids, periodic: Periodic) -> Tensor:
        return self.post_quant_conv(torch.stack([ids[name] for name in self.sizes], 1), periodic)
