"""Plain FSQ, and VAR: FSQ of the residual at one scale after another (SM.2.1)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_tokenizer.codecs.bottlenecks.base import (
    Bottleneck,
    Ids,
    channels_first,
    channels_last,
    whitening_loss,
)
from phaedra_tokenizer.codecs.fsq import ScalarQuantizer, to_digits, to_ids
from phaedra_tokenizer.codecs.stream import Grids, Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic, Shape

# Before the tanh. Gaussian latents of this deviation reach the outer levels, and do not saturate.
_SPREAD = 0.7


class MultiscaleFSQ(Bottleneck):
    """Without `config.scales` there is one stream. On other grids, the scales keep their ratios."""

    squared_error = 1.0

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.quantizer = ScalarQuantizer(config.morphology_levels, config.morphology_scale)
        self.whitening = config.whitening
        scales = {f"scale_{i}": side / config.scales[-1] for i, side in enumerate(config.scales)}
        self.shares = scales or {"codes": 1.0}
        self.sizes = dict.fromkeys(self.shares, math.prod(self.quantizer.levels))
        self.inputs = self.outputs = channels = len(self.quantizer.levels)
        self.quant_conv, self.post_quant_conv = (GridConv(channels, channels, 3) for _ in range(2))

    def grids(self, grid: Shape) -> Grids:
        h, w = grid
        return {n: (math.ceil(share * h), math.ceil(share * w)) for n, share in self.shares.items()}

    def streams(self) -> list[Stream]:
        quantizer = self.quantizer
        return [Stream.from_levels(name, quantizer.levels, quantizer.codes) for name in self.sizes]

    def _enlarged(self, digits: Tensor, grid: tuple[int, ...]) -> Tensor:
        codes = channels_first(self.quantizer.codes(digits))
        return codes if codes.shape[2:] == grid else F.interpolate(codes, grid, mode="bicubic")

    def quantize(self, encoded: Tensor, periodic: Periodic) -> tuple[Ids, Tensor, Tensor | float]:
        latents = self.quant_conv(encoded, periodic).float()
        ids, total, (h, w) = {}, torch.zeros_like(latents), latents.shape[2:]
        for name, (rows, columns) in self.grids((h, w)).items():
            residual = F.adaptive_avg_pool2d(latents - total, (rows, columns))
            digits = self.quantizer.digits(channels_last(residual))
            ids[name] = to_ids(digits, self.quantizer.levels)
            total = total + self._enlarged(digits, (h, w))
        loss = whitening_loss(latents * self.quantizer.scale / _SPREAD, self.whitening)
        return ids, self.post_quant_conv(total.to(encoded.dtype), periodic), loss

    def decode(self, ids: Ids, periodic: Periodic) -> Tensor:
        digits = [to_digits(ids[name], self.quantizer.levels) for name in self.sizes]
        total = torch.stack([self._enlarged(d, digits[-1].shape[1:3]) for d in digits]).sum(0)
        return self.post_quant_conv(total, periodic)
