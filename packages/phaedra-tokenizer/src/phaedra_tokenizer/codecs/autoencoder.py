"""The paper's codec: an encoder and a decoder around a bottleneck."""

from torch import Tensor

from phaedra_tokenizer.codecs import bottlenecks
from phaedra_tokenizer.codecs.backbones import backbone_of, compact
from phaedra_tokenizer.codecs.base import Codec, Named
from phaedra_tokenizer.codecs.bottlenecks.base import channels_first, channels_last
from phaedra_tokenizer.codecs.stream import Grids, Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import OPEN, Periodic, Shape


class Autoencoder(Codec):
    """Eq. 1."""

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

    def grids(self, grid: Shape) -> Grids:
        return self.bottleneck.grids(grid)

    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1) -> Named:
        return {"latents": channels_last(self.encoder(fields[:, None], periodic))}

    def to_ids(self, sites: Named, periodic: Periodic) -> Named:
        return self.bottleneck.quantize(channels_first(sites["latents"]), periodic)[0]

    def from_ids(self, ids: Named, periodic: Periodic) -> Named:
        return {"latents": channels_last(self.bottleneck.decode(ids, periodic))}

    def decode(self, sites: Named, periodic: Periodic) -> Tensor:
        return self.decoder(channels_first(sites["latents"]).contiguous(), periodic)[:, 0]

    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        latents, bottleneck_loss = self.bottleneck(self.encoder(fields[:, None], OPEN))
        reconstruction = self.decoder(latents, OPEN)[:, 0].float()
        error = (reconstruction - fields) * valid
        losses = error.abs() + self.bottleneck.squared_error * error.square()
        # Sample by sample, so that the loss does not depend on how processes share a batch.
        return (
            losses.sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)
        ).mean() + bottleneck_loss, reconstruction
