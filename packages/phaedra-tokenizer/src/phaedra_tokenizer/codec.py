"""What every network behind `PhaedraTokenizer` provides, and the paper's form of it."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from phaedra_tokenizer import bottlenecks
from phaedra_tokenizer.backbones import backbone_of, compact
from phaedra_tokenizer.bottlenecks.base import channels_first, channels_last
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import OPEN, Periodic
from phaedra_tokenizer.tokens import Grids, Stream

Named = dict[str, Tensor]


class Codec(nn.Module, ABC):
    """Works on standardised, filled fields [B, H, W] whose sides are whole patches.

    `encode` and `decode` run tile by tile, and have values [B, h, w, ...] for each site. `to_ids`
    and `from_ids` run on the whole token grid, since some streams have coarser grids.

    Attributes:
        sizes: The vocabulary size of each stream, or None where it holds real numbers.
        tile, halo: The largest window to run on, and the overlap of windows, in tokens.
        amplitude_limit: The largest patch mean that the tokens hold, where that is known.
    """

    sizes: dict[str, int | None]
    tile: int
    halo: int
    amplitude_limit: float = float("inf")

    @abstractmethod
    def streams(self) -> list[Stream]: ...

    @abstractmethod
    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic) -> Named: ...

    @abstractmethod
    def decode(self, sites: Named, periodic: Periodic) -> Tensor: ...

    @abstractmethod
    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """The training loss over the `valid` points, and the reconstruction."""

    def grids(self, grid: tuple[int, int]) -> Grids:
        return dict.fromkeys(self.sizes, grid)

    def to_ids(self, sites: Named, periodic: Periodic) -> Named:
        return sites

    def from_ids(self, ids: Named, periodic: Periodic) -> Named:
        return ids


class Autoencoder(Codec):
    """Eq. 1: an encoder and a decoder around a bottleneck."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.bottleneck = bottlenecks.BY_NAME[config.bottleneck](config)
        self.sizes, backbone = self.bottleneck.sizes, backbone_of(config)
        self.encoder = backbone.Encoder(config, self.bottleneck.inputs)
        self.decoder = backbone.Decoder(config, self.bottleneck.outputs)
        if config.backbone == "paper":
            self.tile = config.resolution // config.patch_size
            self.halo = self.tile // 8
        else:
            self.halo = max(config.encoder_depth, config.decoder_depth)
            self.tile = compact.TILE

    def streams(self) -> list[Stream]:
        return self.bottleneck.streams()

    def grids(self, grid: tuple[int, int]) -> Grids:
        return self.bottleneck.grids(grid)

    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic) -> Named:
        return {"latents": channels_last(self.encoder(fields[:, None], periodic))}

    def to_ids(self, sites: Named, periodic: Periodic) -> Named:
        return self.bottleneck.quantize(channels_first(sites["latents"]), periodic)[0]

    def from_ids(self, ids: Named, periodic: Periodic) -> Named:
        return {"latents": channels_last(self.bottleneck.decode(ids, periodic))}

    def decode(self, sites: Named, periodic: Periodic) -> Tensor:
        return self.decoder(channels_first(sites["latents"]).contiguous(), periodic)[:, 0]

    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        latents, own_loss = self.bottleneck(self.encoder(fields[:, None], OPEN))
        reconstruction = self.decoder(latents, OPEN)[:, 0].float()
        error = (reconstruction - fields) * valid
        losses = error.abs() + self.bottleneck.squared_error * error.square()
        # Sample by sample, so that the loss does not depend on how processes share a batch.
        return (
            losses.sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)
        ).mean() + own_loss, reconstruction
