"""The scalars and coarse fields that go with a sequence: `parameters`, as a network takes them."""

import warnings
from typing import Any

import torch
from torch import Tensor

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.errors import SurrogateError
from phaedra_ar.grid.padding import per_channel
from phaedra_ar.tokens.layout import SequenceLayout


def as_conditions(
    parameters: Tensor | None, layout: SequenceLayout, config: PhaedraARConfig, like: Tensor
) -> Tensor:
    """[B, P, *token grid], or [B, P, 1, ...] if they are scalars. `like` is a batch."""
    scalars, defaults = (len(like), len(layout.parameters)), config.parameter_defaults
    if parameters is None or not (layout.parameters or parameters.numel()):
        parameters = None
        if all(name in defaults for name in layout.parameters):
            parameters = torch.tensor([defaults[n] for n in layout.parameters]).expand(scalars)
    shapes = (scalars, (*scalars, *layout.grid), (*scalars, *[1] * layout.rank))
    if parameters is None or parameters.shape not in shapes:
        raise SurrogateError(
            f"Pass parameters of the shape {shapes[0]} or {shapes[1]}, for {layout.parameters}."
        )
    parameters = parameters.to(like.device, torch.promote_types(like.dtype, torch.float32))
    return parameters if parameters.ndim > 2 else per_channel(parameters, layout.rank)


def scaled_parameters(raw: Any, layout: SequenceLayout, config: PhaedraARConfig) -> Tensor:
    """[B, P] from the data's own values: a mapping by name, or a window's array."""
    ranges, defaults = _ranges(config), config.parameter_defaults
    wanted = [name for name in ranges if name in layout.parameters]
    if not hasattr(raw, "keys"):
        columns = torch.atleast_2d(torch.as_tensor(raw)).unbind(-1)
        raw = dict(zip(wanted, columns, strict=True)) if len(columns) == len(wanted) else {}
    if set(raw) != set(wanted) or not wanted:
        raise SurrogateError(f"The model's parameters are {wanted}. Pass a value for each.")
    if lacking := [name for name in layout.parameters if name not in {*wanted, *defaults}]:
        raise SurrogateError(f"The model also needs {lacking}. Use its source's `conditions`.")
    values = {name: torch.tensor([value]) for name, value in defaults.items()}
    for name in wanted:
        values[name] = torch.atleast_1d(_scaled(torch.as_tensor(raw[name]), *ranges[name]))
    ordered = torch.broadcast_tensors(*(values[name].float() for name in layout.parameters))
    return torch.stack(ordered, 1)


def _ranges(config: PhaedraARConfig) -> dict[str, tuple[float, float]]:
    return {name: (low, high) for name, low, high in config.parameter_ranges}


def _scaled(value: Tensor, low: float, high: float) -> Tensor:
    return (2 * value - low - high) / (high - low or abs(low) or 1)


def check_range(parameters: Any, layout: SequenceLayout) -> None:
    """Warns of scalars outside the training range, as values in the data's own units often are."""
    remedy = "Pass the data's own values as model.scale_parameters(values)."
    if parameters is None:
        return
    if not isinstance(parameters, Tensor):
        raise SurrogateError(f"parameters takes a tensor of values scaled to -1 to 1. {remedy}")
    columns = parameters.detach().unbind(1) if parameters.ndim == 2 else ()
    for name, column in zip(layout.parameters, columns, strict=False):
        if abs(worst := float(column[column.abs().argmax()])) > 1.001:
            message = f"{name} is {worst:g}, where training's range is -1 to 1. {remedy}"
            warnings.warn(message, stacklevel=3)
