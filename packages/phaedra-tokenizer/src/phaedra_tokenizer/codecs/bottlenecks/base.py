"""What every bottleneck provides."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from phaedra_tokenizer.codecs.stream import Grids, Stream
from phaedra_tokenizer.grid import OPEN, Periodic, Shape

Ids = dict[str, Tensor]


class Bottleneck(nn.Module, ABC):
    """The split, quantisers and recombination of Eq. 1, on [B, C, h, w].

    Attributes:
        inputs, outputs: The channels that it takes from the encoder, and gives to the decoder.
        sizes: Each stream's vocabulary size, or None where it holds real numbers.
        squared_error: The weight of the mean squared error, beside the absolute one, in the loss.
    """

    inputs: int
    outputs: int
    sizes: dict[str, int | None]
    squared_error = 0.0

    def grids(self, grid: Shape) -> Grids:
        return dict.fromkeys(self.sizes, grid)

    @abstractmethod
    def streams(self) -> list[Stream]: ...

    @abstractmethod
    def quantize(self, encoded: Tensor, periodic: Periodic) -> tuple[Ids, Tensor, Tensor | float]:
        """The ids, the decoder's input with straight-through gradients, and the loss."""

    @abstractmethod
    def decode(self, ids: Ids, periodic: Periodic) -> Tensor: ...

    def forward(self, encoded: Tensor) -> tuple[Tensor, Tensor | float]:
        return self.quantize(encoded, OPEN)[1:]


def whitening_loss(latents: Tensor, weight: float) -> Tensor | float:
    """Zero if the channels of [B, C, h, w] are uncorrelated, with a mean square of one."""
    if not weight:
        return 0.0
    channels = latents.float().transpose(0, 1).flatten(1)
    moments = channels @ channels.T / channels.shape[1]
    return weight * (moments - torch.eye(len(moments), device=moments.device)).square().mean()


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)
