"""Learned codebooks: nearest-neighbour quantisation, and index backpropagation (IBQ).

`vector-quantize-pytorch` has no IBQ, and weighs a learned codebook's two loss terms alike.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.codecs.bottlenecks.base import (
    Bottleneck,
    Ids,
    channels_first,
    channels_last,
    whitening_loss,
)
from phaedra_tokenizer.codecs.stream import Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic

# Scores of sites against codes at once. More fall out of the cache.
_SCORES_AT_ONCE, _GPU_SCORES_AT_ONCE = 2**19, 2**27
ENTROPY_WEIGHT, ENTROPY_TEMPERATURE = 0.05, 0.01
# Of each sample. The entropy of all would cost more than the compact backbone does.
_ENTROPY_SITES = 16


class Codebook(nn.Module):
    """Latents [B, d, h, w] to the ids of the nearest codes, those codes, and VQ-VAE's loss."""

    def __init__(self, size: int, config: PhaedraConfig) -> None:
        super().__init__()
        self.commitment, self.whitening = config.commitment, config.whitening
        self.codes = nn.Parameter(torch.empty(size, config.code_size))

    def reset_parameters(self) -> None:
        # About the spread of an untrained encoder's output, so that most codes start in use.
        nn.init.normal_(self.codes, std=0.2)

    @property
    def table(self) -> Tensor:
        return self.codes

    def stream(self, name: str) -> Stream:
        ids, codes = torch.arange(len(self.codes))[:, None], self.table.detach().float().cpu()
        return Stream(name, (len(codes),), ids, codes, ordered=False)

    def lookup(self, ids: Tensor) -> Tensor:
        return channels_first(F.embedding(ids, self.table))

    @torch.no_grad()
    def best(self, latents: Tensor, nearest: bool = True) -> Tensor:
        codes, sites = self.table.float(), channels_last(latents).float()
        bias = -codes.square().sum(1) / 2 * nearest
        at_once = _SCORES_AT_ONCE if sites.is_cpu else _GPU_SCORES_AT_ONCE
        chunks = sites.flatten(0, 2).split(max(1, at_once // len(codes)))
        with torch.autocast(sites.device.type, enabled=False):
            ids = [F.linear(chunk, codes, bias).max(1).indices for chunk in chunks]
        return torch.cat(ids).view(sites.shape[:3])

    def pull(self, latents: Tensor, codes: Tensor) -> Tensor:
        """The codebook term and the commitment term."""
        towards_latents = F.mse_loss(codes, latents.detach())
        return towards_latents + self.commitment * F.mse_loss(latents, codes.detach())

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ids = self.best(latents)
        codes = self.lookup(ids)
        return ids, codes.detach() + (latents - latents.detach()), self.pull(latents, codes)


class BackpropagatedCodebook(Codebook):
    """Shi et al. 2024: the largest dot product wins, with the gradient of a softmax over all."""

    def reset_parameters(self) -> None:
        # The softmax passes on the gradient times the codes' covariance, so that starts at one.
        nn.init.normal_(self.codes)

    @property
    def table(self) -> Tensor:
        # A code inside the others' hull never has the largest dot product, and on a sphere none is.
        radius = self.codes.shape[1] ** 0.5
        return radius * F.normalize(self.codes, dim=1) if self.whitening else self.codes

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ids = self.best(latents, nearest=False)
        codes, sites = self.lookup(ids), channels_last(latents)
        if not torch.is_grad_enabled():
            return ids, codes, self.pull(latents, codes)
        # Attention is that softmax times the codes, without a matrix of sites by codes.
        table, queries = self.table[None, None], sites.reshape(1, 1, -1, sites.shape[-1])
        soft = F.scaled_dot_product_attention(queries.to(table), table, table.detach(), scale=1.0)
        chosen = codes + channels_first((soft - soft.detach()).view(sites.shape))
        loss = F.mse_loss(chosen, latents) + self.pull(latents, codes)
        return ids, chosen, loss + ENTROPY_WEIGHT * self._entropy_penalty(sites.flatten(1, 2))

    def _entropy_penalty(self, sites: Tensor) -> Tensor:
        """Low if each site is sure of its code, and a sample's sites use many."""
        some = sites[:, :: max(1, sites.shape[1] // _ENTROPY_SITES)]
        logs = (some / ENTROPY_TEMPERATURE @ self.table.T).float().log_softmax(-1).clamp(min=-30)
        shares = logs.exp()
        usage = shares.mean(1)
        return (usage * usage.log()).sum(-1).mean() - (shares * logs).sum(-1).mean()


class SingleCodebook(Bottleneck):
    """VQ-VAE, or IBQ."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.inputs = self.outputs = channels = config.code_size
        kind = BackpropagatedCodebook if config.bottleneck == "ibq" else Codebook
        self.codebook = kind(config.codebook_sizes[0], config)
        self.sizes = {"codes": config.codebook_sizes[0]}
        self.quant_conv, self.post_quant_conv = (GridConv(channels, channels, 3) for _ in range(2))

    def streams(self) -> list[Stream]:
        return [self.codebook.stream("codes")]

    def quantize(self, encoded: Tensor, periodic: Periodic) -> tuple[Ids, Tensor, Tensor]:
        ids, codes, loss = self.codebook(latents := self.quant_conv(encoded, periodic))
        loss = loss + whitening_loss(latents, self.codebook.whitening)
        return {"codes": ids}, self.post_quant_conv(codes, periodic), loss

    def decode(self, ids: Ids, periodic: Periodic) -> Tensor:
        return self.post_quant_conv(self.codebook.lookup(ids["codes"]), periodic)
