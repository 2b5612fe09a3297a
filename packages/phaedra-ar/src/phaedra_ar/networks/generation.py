"""Predicts the ids of whole frames, with every site at once."""

from typing import Literal

from torch import Tensor

from phaedra_ar.networks.base import TokenNetwork
from phaedra_ar.tokens.layout import SequenceLayout

Rule = Literal["median", "mode"]


def next_frame(
    network: TokenNetwork,
    context: Tensor,
    layout: SequenceLayout,
    parameters: Tensor | None,
    givens: Tensor | None,
    rule: Rule = "median",
    quantiles: list[Tensor] | None = None,
) -> Tensor:
    """The ids [B, *grid, C, streams] after `context`. Without `givens`, the last ones stay."""
    frame, count = context[:, -1].clone(), len(layout.givens)
    if givens is not None:
        frame[..., :count, :] = givens
    state, anchors = network.read_frames(
        context, frame[..., :count, :], layout, parameters
    ).of_sites()
    slots, new = network.slots(state, layout), frame.flatten(0, -3)
    for variable in range(count, len(layout.variables)):
        so_far = slice(variable + 1)
        for s, head in enumerate(network.streams):
            prediction = network.predict(slots[:, so_far], anchors[:, so_far], new[:, so_far])[s]
            if quantiles:
                digits = prediction.quantile(quantiles[s].flatten(0, -3)[:, so_far])
            elif rule == "median":
                digits = prediction.quantile(0.5)
            else:
                digits = prediction.every_level().argmax(0)
            new[:, variable, s] = head.ids_of(digits[:, variable])
    return new.view_as(frame)
