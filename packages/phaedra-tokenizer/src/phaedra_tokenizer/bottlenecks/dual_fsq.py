"""Phaedra's bottleneck: a channel split, two FSQ streams and a learned recombination."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.fsq import ScalarQuantizer, to_digits, to_ids
from phaedra_tokenizer.grid import OPEN, GridConv, Periodic
from phaedra_tokenizer.tokens import Stream


class DualFSQ(nn.Module):
    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        # In the order of the latent's channels.
        self.quantizers = {
            "morphology": ScalarQuantizer(config.morphology_levels, config.morphology_scale),
            "amplitude": ScalarQuantizer(config.amplitude_levels, config.amplitude_scale),
        }
        self.commitment = {"morphology": config.commitment, "amplitude": 1.0}
        self.channels = len(config.morphology_levels) + len(config.amplitude_levels)
        self.quant_conv = GridConv(self.channels, self.channels, 3)
        self.post_quant_conv = GridConv(self.channels, self.channels, 3)

    def streams(self) -> list[Stream]:
        return [
            Stream.from_levels(name, quantizer.levels, quantizer.codes)
            for name, quantizer in reversed(self.quantizers.items())
        ]

    def split(self, encoded: Tensor, periodic: Periodic) -> dict[str, Tensor]:
        """Eq. 4: each stream's latent, [B, h, w, d]."""
        latents = rearrange(self.quant_conv(encoded, periodic), "B C h w -> B h w C").float()
        parts = latents.split([len(q.levels) for q in self.quantizers.values()], -1)
        return dict(zip(self.quantizers, parts, strict=True))

    def _recombine(self, codes: list[Tensor], periodic: Periodic) -> Tensor:
        """Eq. 7."""
        joined = rearrange(torch.cat(codes, -1), "B h w C -> B C h w")
        return self.post_quant_conv(joined.to(self.post_quant_conv.weight.dtype), periodic)

    def encode(self, encoded: Tensor, periodic: Periodic) -> dict[str, Tensor]:
        """Eq. 5 and 6."""
        latents = self.split(encoded, periodic)
        return {
            name: to_ids(q.digits(latents[name]), q.levels) for name, q in self.quantizers.items()
        }

    def decode(self, ids: dict[str, Tensor], periodic: Periodic) -> Tensor:
        codes = [q.codes(to_digits(ids[name], q.levels)) for name, q in self.quantizers.items()]
        return self._recombine(codes, periodic)

    def forward(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's input, and the two commitment terms of Eq. 9 as means."""
        latents = self.split(encoded, OPEN)
        codes = {name: q.codes(q.digits(latents[name])) for name, q in self.quantizers.items()}
        terms = [w * F.mse_loss(latents[n], codes[n].detach()) for n, w in self.commitment.items()]
        return self._recombine(list(codes.values()), OPEN), torch.stack(terms).sum()
