"""What every bottleneck provides."""

from abc import ABC, abstractmethod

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


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)
