"""A backbone that folds each patch into channels and works on the token grid, as [B, h, w, D].

It has no normalisation and no attention: they discard the mean and scale of a field, and make
tokens depend on distant points.
"""

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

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
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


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


class ReluBlock(Block):
    """On a CPU, GELU takes a sixth of a block's time, and ReLU next to none."""

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        mixed = self.mix(x.permute(0, 3, 1, 2), periodic).permute(0, 2, 3, 1) + x
        # On a matrix, since changing a view in place costs the backward pass a copy.
        return self.down(self.up(mixed.flatten(0, 2)).relu_()).view_as(x) + x


class Blocks(nn.ModuleList):
    def __init__(self, width: int, depth: int, rank: int = 2, block: type[Block] = Block) -> None:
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
