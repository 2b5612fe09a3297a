"""The paper's VQGAN-style encoder and decoder (SM.2.1), on [B, C, H, W].

Attribute names follow the tensors of the authors' checkpoints, so that those load unchanged.
"""

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import GridConv, Periodic, wrap

ATTENDED_SIZES = (16, 32)


def _norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(32, width, eps=1e-6)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = _norm(inputs), GridConv(inputs, outputs, 3)
        self.norm2, self.conv2 = _norm(outputs), GridConv(outputs, outputs, 3)
        self.nin_shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        hidden = self.conv1(F.silu(self.norm1(x)), periodic)
        return self.nin_shortcut(x) + self.conv2(F.silu(self.norm2(hidden)), periodic)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = _norm(width)
        self.q, self.k, self.v, self.proj_out = (nn.Conv2d(width, width, 1) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        q, k, v = (rearrange(f(normed), "B C H W -> B 1 (H W) C") for f in (self.q, self.k, self.v))
        mixed = F.scaled_dot_product_attention(q, k, v)
        return x + self.proj_out(rearrange(mixed, "B 1 (H W) C -> B C H W", H=x.shape[2]))


class Downsample(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, stride=2)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        x = wrap(x, 2, 1)[:, :, 1:] if periodic[0] else F.pad(x, (0, 0, 0, 1))
        return self.conv(wrap(x, 3, 1)[..., 1:] if periodic[1] else F.pad(x, (0, 1)))


class Upsample(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = GridConv(width, width, 3)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        return self.conv(F.interpolate(x, scale_factor=2, mode="nearest"), periodic)


class Level(nn.Module):
    """The blocks at one resolution, and the step to the next."""

    def __init__(self, inputs: int, width: int, depth: int, size: int) -> None:
        super().__init__()
        self.block = nn.ModuleList(
            ResidualBlock(width if i else inputs, width) for i in range(depth)
        )
        layer = Attention if size in ATTENDED_SIZES else nn.Identity
        self.attn = nn.ModuleList(layer(width) for _ in range(depth))
        self.downsample: Downsample | None = None
        self.upsample: Upsample | None = None

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        for block, attention in zip(self.block, self.attn, strict=True):
            x = attention(block(x, periodic))
        resample = self.downsample or self.upsample
        return resample(x, periodic) if resample else x


class Middle(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block_1, self.block_2 = ResidualBlock(width, width), ResidualBlock(width, width)
        self.attn_1 = Attention(width)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        return self.block_2(self.attn_1(self.block_1(x, periodic)), periodic)


# For a bottleneck with a level of its own.
Stack = Middle


class Encoder(nn.Module):
    def __init__(self, config: PhaedraConfig, latent_channels: int) -> None:
        super().__init__()
        widths = [config.width * m for m in (1, *config.levels)]
        self.conv_in, self.down = GridConv(1, widths[0], 3), nn.ModuleList()
        for i in range(len(config.levels)):
            level = Level(widths[i], widths[i + 1], config.encoder_depth, config.resolution >> i)
            if i < len(config.levels) - 1:
                level.downsample = Downsample(widths[i + 1])
            self.down.append(level)
        self.mid, self.norm_out = Middle(widths[-1]), _norm(widths[-1])
        self.conv_out = GridConv(widths[-1], latent_channels, 3)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        for layer in (self.conv_in, *self.down, self.mid):
            x = layer(x, periodic)
        return self.conv_out(F.silu(self.norm_out(x)), periodic)


class Decoder(nn.Module):
    def __init__(self, config: PhaedraConfig, latent_channels: int) -> None:
        super().__init__()
        widths = [config.width * m for m in (*config.levels, config.levels[-1])]
        self.conv_in, self.mid = GridConv(latent_channels, widths[-1], 3), Middle(widths[-1])
        self.up = nn.ModuleList()
        for i in range(len(config.levels)):
            level = Level(widths[i + 1], widths[i], config.decoder_depth, config.resolution >> i)
            if i > 0:
                level.upsample = Upsample(widths[i])
            self.up.append(level)
        self.norm_out, self.conv_out = _norm(widths[0]), GridConv(widths[0], 1, 3)

    def forward(self, x: Tensor, periodic: Periodic) -> Tensor:
        for layer in (self.conv_in, self.mid, *reversed(self.up)):
            x = layer(x, periodic)
        return self.conv_out(F.silu(self.norm_out(x)), periodic)
