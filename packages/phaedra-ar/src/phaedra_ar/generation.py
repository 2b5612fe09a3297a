"""Predicts whole frames, with every site at once."""

from typing import Literal

from torch import Tensor

from phaedra_ar.layout import SequenceLayout
from phaedra_ar.network import TwoLevelNetwork

Rule = Literal["median", "mode"]


def next_frame(
    network: TwoLevelNetwork,
    context: Tensor,
    layout: SequenceLayout,
    parameters: Tensor | None,
    givens: Tensor | None,
    rule: Rule,
    quantiles: list[Tensor] | None = None,
) -> Tensor:
    """The ids [B, h, w, C, streams] that follow `context`. Without `givens`, the last ones stay."""
    slots = network.slots(network.read_frames(context, layout, parameters).flatten(0, 1), layout)
    before = context[:, -1].flatten(0, 2)
    new = before.clone()
    if givens is not None:
        new[:, : len(layout.givens)] = givens.flatten(0, 2)
    for variable in range(len(layout.givens), len(layout.variables)):
        so_far = slice(variable + 1)
        for s, head in enumerate(network.streams):
            prediction = network.predict(slots[:, so_far], before[:, so_far], new[:, so_far])[s]
            if quantiles:
                digits = prediction.quantile(quantiles[s].flatten(0, 2)[:, so_far])
            elif rule == "median":
                digits = prediction.quantile(0.5)
            else:
                digits = prediction.every_level().argmax(0)
            new[:, variable, s] = head.ids_of(digits[:, variable])
    return new.view_as(context[:, -1])
