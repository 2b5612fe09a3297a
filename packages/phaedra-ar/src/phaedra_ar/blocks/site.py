"""The site transformer, which predicts one site's tokens in turn. States are [N, S, D]."""

from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.blocks.layers import MLP, ZeroLinear
from phaedra_ar.configuration import PhaedraARConfig


class SiteLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out, self.mlp = (
            nn.Linear(width, 3 * width),
            ZeroLinear(width, width),
            MLP(width),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(F.rms_norm(x, x.shape[-1:])).chunk(3, -1)
        # On a handful of tokens, this is faster than the fused attention kernels.
        future = x.new_full((x.shape[1], x.shape[1]), -float("inf")).triu(1)
        x = x + self.out((q @ k.mT / q.shape[-1] ** 0.5 + future).softmax(-1) @ v)
        return x + self.mlp(x)


class SiteTransformer(nn.Module):
    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            *(SiteLayer(config.site_size) for _ in range(config.site_layers))
        )

    def forward(self, slots: Tensor, tokens: Tensor) -> Tensor:
        """Slot `s` holds the frame level's state for token `s`, and is joined by token `s - 1`."""
        return self.blocks(slots + F.pad(tokens, (0, 0, 1, -1)))
