"""VQ-VAE-2: a top codebook on half the grid, and a bottom one that is conditioned on it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.codecs.backbones import backbone_of
from phaedra_tokenizer.codecs.bottlenecks.base import Bottleneck, Ids
from phaedra_tokenizer.codecs.bottlenecks.codebooks import Codebook
from phaedra_tokenizer.codecs.stream import Grids, Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic, Shape


class TwoLevelCodebooks(Bottleneck):
    """On the paper's backbone, the last of the multipliers is the top level's."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        bottom, top = (config.width * m for m in config.multipliers[-2:] or (1, 1))
        self.inputs, self.outputs, code = bottom, 2 * config.code_size, config.code_size
        self.sizes = dict(zip(("top", "bottom"), config.codebook_sizes, strict=True))
        self.top, self.bottom = (Codebook(size, config) for size in config.codebook_sizes)
        self.down, self.up = GridConv(bottom, top, 3), GridConv(top, code, 3)
        self.to_top, self.from_top = nn.Conv2d(top, code, 1), GridConv(code, top, 3)
        self.top_encoder, self.top_decoder = (backbone_of(config).Stack(top) for _ in range(2))
        self.to_bottom = nn.Conv2d(bottom + code, code, 1)

    def grids(self, grid: Shape) -> Grids:
        return {"top": (math.ceil(grid[0] / 2), math.ceil(grid[1] / 2)), "bottom": grid}

    def streams(self) -> list[Stream]:
        return [self.top.stream("top"), self.bottom.stream("bottom")]

    def _enlarged(self, codes: Tensor, grid: torch.Size, periodic: Periodic) -> Tensor:
        features = self.top_decoder(self.from_top(codes, periodic), periodic)
        return self.up(F.interpolate(features, scale_factor=2)[..., : grid[0], : grid[1]], periodic)

    def quantize(self, encoded: Tensor, periodic: Periodic) -> tuple[Ids, Tensor, Tensor]:
        halved = self.down(F.avg_pool2d(encoded, 2, ceil_mode=True), periodic)
        top, codes, top_loss = self.top(self.to_top(self.top_encoder(halved, periodic)))
        coarse = self._enlarged(codes, encoded.shape[2:], periodic)
        bottom, fine, loss = self.bottom(self.to_bottom(torch.cat([encoded, coarse], 1)))
        return {"top": top, "bottom": bottom}, torch.cat([coarse, fine], 1), top_loss + loss

    def decode(self, ids: Ids, periodic: Periodic) -> Tensor:
        coarse = self._enlarged(self.top.lookup(ids["top"]), ids["bottom"].shape[1:], periodic)
        return torch.cat([coarse, self.bottom.lookup(ids["bottom"])], 1)
