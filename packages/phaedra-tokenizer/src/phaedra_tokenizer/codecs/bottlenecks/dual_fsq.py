"""Phaedra's bottleneck (a channel split, two FSQ streams, a recombination), and its ablation."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.codecs.bottlenecks.base import Bottleneck, Ids, channels_first, channels_last
from phaedra_tokenizer.codecs.fsq import ScalarQuantizer, to_digits, to_ids
from phaedra_tokenizer.codecs.stream import Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic


class DualFSQ(Bottleneck):
    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        # In the order of the latent's channels.
        self.quantizers = {
            "morphology": ScalarQuantizer(config.morphology_levels, config.morphology_scale),
            "amplitude": ScalarQuantizer(config.amplitude_levels, config.amplitude_scale),
        }
        self.sizes = {name: math.prod(q.levels) for name, q in reversed(self.quantizers.items())}
        self.commitment = {"morphology": config.commitment, "amplitude": 1.0}
        self.inputs = self.outputs = self.latent_channels(config)
        self.quant_conv = GridConv(self.inputs, self.inputs, 3)
        self.post_quant_conv = GridConv(self.inputs, self.inputs, 3)

    @staticmethod
    def latent_channels(config: PhaedraConfig) -> int:
        return len(config.morphology_levels) + len(config.amplitude_levels)

    def streams(self) -> list[Stream]:
        return [
            Stream.from_levels(name, quantizer.levels, quantizer.codes)
            for name, quantizer in reversed(self.quantizers.items())
        ]

    def split(self, encoded: Tensor, periodic: Periodic) -> dict[str, Tensor]:
        """Eq. 4: each stream's latent, [B, h, w, d]."""
        latents = channels_last(self.quant_conv(encoded, periodic)).float()
        parts = latents.split([len(q.levels) for q in self.quantizers.values()], -1)
        return dict(zip(self.quantizers, parts, strict=True))

    def join(self, codes: dict[str, Tensor]) -> Tensor:
        return torch.cat([codes[name] for name in self.quantizers], -1)

    def _recombine(self, digits: dict[str, Tensor], periodic: Periodic) -> Tensor:
        """Eq. 7."""
        joined = self.join({name: q.codes(digits[name]) for name, q in self.quantizers.items()})
        dtype = self.post_quant_conv.weight.dtype
        return self.post_quant_conv(channels_first(joined).to(dtype), periodic)

    def quantize(self, encoded: Tensor, periodic: Periodic) -> tuple[Ids, Tensor, Tensor]:
        """Eq. 5 and 6, and the two commitment terms of Eq. 9 as means."""
        latents, digits, ids, terms = self.split(encoded, periodic), {}, {}, []
        for name, quantizer in self.quantizers.items():
            digits[name] = quantizer.digits(latents[name])
            ids[name] = to_ids(digits[name], quantizer.levels)
            codes = quantizer.codes(digits[name]).detach()
            terms.append(self.commitment[name] * F.mse_loss(latents[name], codes))
        return ids, self._recombine(digits, periodic), torch.stack(terms).sum()

    def decode(self, ids: Ids, periodic: Periodic) -> Tensor:
        digits = {name: to_digits(ids[name], q.levels) for name, q in self.quantizers.items()}
        return self._recombine(digits, periodic)


class SequentialFSQ(DualFSQ):
    """The residual ablation: the amplitude gives a coarse latent, and the morphology the rest."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__(config)
        self.to_amplitude = nn.Linear(self.inputs, len(config.amplitude_levels))
        self.from_amplitude = nn.Linear(len(config.amplitude_levels), self.inputs)

    @staticmethod
    def latent_channels(config: PhaedraConfig) -> int:
        return len(config.morphology_levels)

    def _coarse(self, codes: Tensor) -> Tensor:
        return self.from_amplitude(codes.to(self.from_amplitude.weight.dtype)).float()

    def split(self, encoded: Tensor, periodic: Periodic) -> dict[str, Tensor]:
        latents = channels_last(self.quant_conv(encoded, periodic))
        amplitude, quantizer = self.to_amplitude(latents).float(), self.quantizers["amplitude"]
        coarse = self._coarse(quantizer.codes(quantizer.digits(amplitude)))
        return {"morphology": latents.float() - coarse, "amplitude": amplitude}

    def join(self, codes: dict[str, Tensor]) -> Tensor:
        return self._coarse(codes["amplitude"]) + codes["morphology"]
