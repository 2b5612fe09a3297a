"""A backbone that folds each patch into channels and works on the token grid, as [B, h, w, D].

It has no normalisation and no attention: they discard the mean and scale of a field, and make
tokens depend on distant points.
"""

from typing import cast

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic, Shape, plane_shape

# Tokens a side. Larger windows fall out of a CPU's cache, and each core holds one.
TILE = 96


def fold(fields: Tensor, patch: Shape) -> Tensor:
    return rearrange(fields, "B (h a) (w b) -> B h w (a b)", a=patch[0], b=patch[1])


def unfold(patches: Tensor, patch: Shape) -> Tensor:
    return rearrange(patches, "B h w (a b) -> B (h a) (w b)", a=patch[0])


class ZeroLinear(nn.Linear):
    """Starts at zero, so that the branch that it ends starts as the identity."""

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """`F.linear`, by oneDNN where no gradient is wanted: on AMD's CPUs it has twice MKL's speed."""
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_compiling()
    if plain and torch.backends.mkldnn.is_available() and not torch.is_grad_enabled():
        after = "relu" if relu else "none"
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, after, [], "")
    result = F.linear(x, weight, bias)
    return result.relu_() if relu else result


class Block(nn.Module):
    """A depthwise convolution and an MLP. It reaches one token in each direction."""

    def __init__(self, width: int, rank: int = 2) -> None:
        super().__init__()
        self.mix = GridConv(width, width, plane_shape(3, rank), groups=width)
        self.up, self.down = nn.Linear(width, 2 * width), ZeroLinear(2 * width, width)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        # Permuted views keep the channels last in memory, which is the fast layout here.
        mixed = self.mix(x.permute(0, 3, 1, 2), periodic).permute(0, 2, 3, 1).add_(x)
        return self.down(F.gelu(self.up(mixed))).add_(x)


class _NearIdentity(GridConv):
    def reset_parameters(self) -> None:
        weight = torch.empty_like(self.weight).uniform_(-0.25, 0.25)
        weight[..., self.kernel_size[0] // 2, self.kernel_size[1] // 2] += 1
        initialization.copy_(self.weight, weight)
        nn.init.uniform_(cast(Tensor, self.bias), -0.25, 0.25)


class ReluBlock(nn.Module):
    """`Block` in four passes over memory. On a CPU its others cost as much as the products do."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.mix = _NearIdentity(width, width, plane_shape(3, rank), groups=width)
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = ZeroLinear(2 * width, width, bias=False)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        mixed = self.mix(x.permute(0, 3, 1, 2), periodic).permute(0, 2, 3, 1)
        return product(product(mixed, self.up.weight, relu=True), self.down.weight).add_(x)


class Blocks(nn.ModuleList):
    def __init__(
        self, width: int, depth: int, rank: int = 2, block: type[Block | ReluBlock] = Block
    ) -> None:
        super().__init__(block(width, rank) for _ in range(depth))

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        for block in self:
            x = block(x, periodic)
        return x


class Stack(nn.Module):
    """Two blocks on [B, C, h, w], for a bottleneck with a level of its own."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = Blocks(width, 2)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        return self.blocks(x.permute(0, 2, 3, 1), periodic).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    def __init__(self, config: PhaedraConfig, latent_channels: int) -> None:
        super().__init__()
        self.patch, self.stem = config.patch, nn.Linear(config.patch_size**2, config.width)
        self.blocks = Blocks(config.width, config.encoder_depth)
        self.head = nn.Linear(config.width, latent_channels)

    def forward(self, fields: Tensor, periodic: Periodic) -> Tensor:
        x = self.blocks(self.stem(fold(fields[:, 0], self.patch)), periodic)
        return rearrange(self.head(x), "B h w C -> B C h w")


class Decoder(nn.Module):
    def __init__(self, config: PhaedraConfig, latent_channels: int) -> None:
        super().__init__()
        self.patch, self.stem = config.patch, nn.Linear(latent_channels, config.width)
        self.blocks = Blocks(config.width, config.decoder_depth)
        self.head = nn.Linear(config.width, config.patch_size**2)

    def forward(self, latents: Tensor, periodic: Periodic) -> Tensor:
        x = self.blocks(self.stem(rearrange(latents, "B C h w -> B h w C")), periodic)
        return unfold(self.head(x), self.patch)[:, None]
