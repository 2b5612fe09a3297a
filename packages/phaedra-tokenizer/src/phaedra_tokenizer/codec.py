"""What every network behind `PhaedraTokenizer` provides, and the paper's form of it."""

import math
from abc import ABC, abstractmethod

from torch import Tensor, nn

from phaedra_tokenizer.backbones import compact, paper
from phaedra_tokenizer.bottlenecks.dual_fsq import DualFSQ
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import OPEN, Periodic
from phaedra_tokenizer.tokens import Stream


class Codec(nn.Module, ABC):
    """Works on standardised, filled fields [B, H, W] whose sides are whole patches.

    Attributes:
        sizes: The vocabulary size of each stream.
        tile, halo: The largest window to run on, and the overlap of windows, in tokens.
        amplitude_limit: The largest patch mean that the tokens hold, where that is known.
    """

    sizes: dict[str, int]
    tile: int
    halo: int
    amplitude_limit: float = float("inf")

    @abstractmethod
    def streams(self) -> list[Stream]: ...

    @abstractmethod
    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic) -> dict[str, Tensor]: ...

    @abstractmethod
    def decode(self, ids: dict[str, Tensor], periodic: Periodic) -> Tensor: ...

    @abstractmethod
    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """The training loss over the `valid` points, and the reconstruction."""


class Autoencoder(Codec):
    """Eq. 1: an encoder and a decoder around a bottleneck."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.bottleneck = DualFSQ(config)
        self.sizes = {name: math.prod(q.levels) for name, q in self.bottleneck.quantizers.items()}
        backbone = paper if config.backbone == "paper" else compact
        self.encoder = backbone.Encoder(config, self.bottleneck.channels)
        self.decoder = backbone.Decoder(config, self.bottleneck.channels)
        if config.backbone == "paper":
            self.tile = config.resolution // config.patch_size
            self.halo = self.tile // 8
        else:
            self.halo = max(config.encoder_depth, config.decoder_depth) + 1
            self.tile = compact.TILE

    def streams(self) -> list[Stream]:
        return self.bottleneck.streams()

    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic) -> dict[str, Tensor]:
        return self.bottleneck.encode(self.encoder(fields[:, None], periodic), periodic)

    def decode(self, ids: dict[str, Tensor], periodic: Periodic) -> Tensor:
        return self.decoder(self.bottleneck.decode(ids, periodic), periodic)[:, 0]

    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        latents, commitment = self.bottleneck(self.encoder(fields[:, None], OPEN))
        reconstruction = self.decoder(latents, OPEN)[:, 0].float()
        error = ((reconstruction - fields).abs() * valid).sum() / valid.sum().clamp(min=1)
        return error + commitment, reconstruction
