"""What a draft asks of its prior."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from phaedra_ar.grid.poles import Poles


class Estimate(NamedTuple):
    """What the network starts from. The scales broadcast against the fields.

    Attributes:
        change: The expected change of the predicted channels, if the prior can tell.
        change_scale: How much each channel usually changes in a step.
        scale: The size of what is left for the network, in each predicted channel.
        climatology: Each point's usual value at the new frame's time.
        excess: The response to the part of any forcing that lies beyond its training range.
    """

    change: Tensor | None
    change_scale: Tensor
    scale: Tensor
    climatology: Tensor | None = None
    excess: Tensor | None = None


class Prior(Protocol):
    """It reads up to `context` frames, and holds the means of the `conserved` channels.

    `forcings` are the places of the parameters that it responds to beyond their range.
    """

    context: int
    conserved: Sequence[int]
    forcings: Sequence[int]
    poles: Poles | None
    reverts: bool

    def filled(self, context: Tensor, periodic: Sequence[bool]) -> Tensor: ...

    def moved(self, context: Tensor, periodic: Sequence[bool]) -> Tensor: ...

    def cell_sizes(self, like: Tensor) -> Tensor: ...

    def __call__(
        self, context: Tensor, givens: Tensor, parameters: Tensor, periodic: Sequence[bool]
    ) -> Estimate: ...
