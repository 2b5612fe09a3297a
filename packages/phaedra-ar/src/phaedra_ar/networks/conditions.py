"""The scalars and coarse fields that go with a sequence: `parameters`, as a network takes them."""

import warnings
from typing import Any

import torch
from torch import Tensor

from phaedra_ar.configuration import PhaedraARConfig
from phaedra_ar.errors import SurrogateError
from phaedra_ar.grids import per_channel
from phaedra_ar.layout import SequenceLayout

# Scaled values beyond this are far outside the training range of -1 to 1.
_FAR = 3.0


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


def check_scaled(parameters: Any, layout: SequenceLayout, config: PhaedraARConfig) -> None:
    """Catches scalars in the data's units, which would be taken for scaled ones."""
    remedy = "Pass the data's own values as model.scale_parameters(values)."
    if parameters is None or (isinstance(parameters, Tensor) and parameters.ndim != 2):
        return
    if not isinstance(parameters, Tensor):
        raise SurrogateError(f"parameters takes a tensor of values scaled to -1 to 1. {remedy}")
    if getattr(parameters, "is_scaled", False):
        return
    for name, column in zip(layout.parameters, parameters.detach().unbind(1), strict=False):
        if name not in _ranges(config):
            continue
        scaled = _scaled(column, *_ranges(config)[name])
        looks_raw = (scaled.abs() <= 1.001).all() and not torch.allclose(scaled, column.to(scaled))
        message = f"{name} is {float(column[0]):g}, where training's range is -1 to 1. {remedy}"
        if looks_raw and column.abs().max() > 1:
            raise SurrogateError(message)
        if looks_raw or column.abs().max() > _FAR:
            warnings.warn(message, stacklevel=3)
