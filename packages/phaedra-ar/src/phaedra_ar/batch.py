"""What goes into a step, and the batch of windows that training and validation roll out.

All fields are standardised, and have NaN at their holes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from phaedra_ar.errors import SurrogateError
from phaedra_ar.tokens.layout import SequenceLayout


class Conditions(NamedTuple):
    """What is known of the new frame before it is predicted.

    Attributes:
        parameters: [B, P, *token grid or ones], scaled to -1 to 1.
        givens: [B, givens, *grid]. Without them, they stay as they were.
    """

    parameters: Tensor
    givens: Tensor | None = None


@dataclass(frozen=True)
class Batch:
    """Windows of one source.

    Attributes:
        context: [B, K, C, *grid], from old to new.
        targets: [B, steps, C, *grid], with NaN wherever nothing is scored.
        parameters: Those of each step, [B, steps, P, *token grid or ones].
        has_holes: Whether the context or the givens may have NaN.
        window: The part of the source's grid that the fields cover, if not all of it.
        areas: On the globe, each point's weight in the losses, [*grid]. The whole grid's mean is 1.
    """

    layout: SequenceLayout
    context: Tensor
    targets: Tensor
    parameters: Tensor
    has_holes: bool = False
    window: tuple[slice, ...] = ()
    areas: Tensor | None = None

    def __post_init__(self) -> None:
        layout, context, targets = self.layout, self.context, self.targets
        frame = (len(layout.variables), *context.shape[-layout.rank :])
        if not (
            context.shape[2:] == targets.shape[2:] == frame
            and len(context) == len(targets)
            and self.parameters.shape[:3] == (*targets.shape[:2], len(layout.parameters))
        ):
            shapes = [list(x.shape) for x in (context, targets, self.parameters)]
            raise SurrogateError(
                f"The context, targets and parameters are {shapes}, which do not fit each other "
                f"and the variables {layout.variables}. See help(Batch)."
            )

    @property
    def truth(self) -> Tensor:
        """The targets of the predicted channels."""
        return self.targets[:, :, len(self.layout.givens) :]

    def twice(self) -> "Batch":
        """All the windows and then all of them again, for two members of each."""
        context, targets, parameters = (
            torch.cat([x, x]) for x in (self.context, self.targets, self.parameters)
        )
        return replace(self, context=context, targets=targets, parameters=parameters)

    def conditions(self) -> Iterator[Conditions]:
        givens = self.targets[:, :, : len(self.layout.givens)]
        return map(Conditions, self.parameters.unbind(1), givens.unbind(1))
