"""What a draft asks of its prior."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor


class Estimate(NamedTuple):
    """What the network starts from. The scales broadcast against the fields.

    Attributes:
        change: The expected change of the predicted channels, if the prior can tell.
        change_scale: How much each channel usually changes in a step.
        scale: The size of what is left for the network, in each predicted channel.
        climatology: Each point's usual value at the new frame's time.
    """

    change: Tensor | None
    change_scale: Tensor
    scale: Tensor
    climatology: Tensor | None = None


class Prior(Protocol):
    """It reads up to `context` frames, and holds the means of the `conserved` channels."""

    context: int
    conserved: Sequence[int]

    def filled(self, context: Tensor, periodic: Sequence[bool]) -> Tensor: ...

    def cell_sizes(self, like: Tensor) -> Tensor: ...

    def __call__(
        self, context: Tensor, givens: Tensor, parameters: Tensor, periodic: Sequence[bool]
    ) -> Estimate: ...
