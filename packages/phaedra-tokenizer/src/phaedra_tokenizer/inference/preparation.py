"""From the arrays that users have to standardised float32 fields."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from phaedra_tokenizer.errors import TokenizerError
from phaedra_tokenizer.grid import Shape

MAX_SIDE, MAX_LINE_POINTS, MAX_VOLUME_POINTS = 16_384, 2**26, 2**30
LAYOUTS = {1: "[..., N]", 2: "[..., H, W]", 3: "[..., D, H, W]"}
WITHOUT_FLOAT64 = ("mps",)
# NetCDF's default fill is 9.97e36, and reaches arrays whose file did not declare it.
_DEFAULT_FILL = 9.96e36, 9.98e36
# Far past the amplitude range, and small enough that float32 arithmetic stays finite.
_CLAMP = 1e3
_BLOCK_POINTS = 2**20


def as_tensor(values: Any) -> Tensor:
    """Any real array as a tensor, without a copy where its layout allows. Masks become NaN."""
    if isinstance(values, Tensor):
        tensor = values.detach()
    else:
        if np.ma.is_masked(values):
            values = values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
        array = np.asarray(values)
        if array.dtype.kind not in "biufc":
            raise TokenizerError(f"Expected numbers, got {array.dtype}. Pass an array or a tensor.")
        native = np.float64 if array.dtype == np.longdouble else array.dtype.newbyteorder("=")
        array = np.require(array, native, ["C", "W"])
        tensor = torch.from_numpy(array if min(array.strides, default=0) >= 0 else array.copy())
    if tensor.is_complex():
        raise TokenizerError("Complex numbers are not fields. Encode .real and .imag separately.")
    return tensor


def arithmetic_device(device: torch.device) -> torch.device:
    """Where float64 arithmetic on a device's tensors runs."""
    return torch.device("cpu") if device.type in WITHOUT_FLOAT64 else device


def as_float64(values: Any) -> Tensor:
    tensor = as_tensor(values)
    return tensor.to(arithmetic_device(tensor.device)).double()


def check_size(size: Shape) -> None:
    """Refuses a grid past the limits, before anything is allocated."""
    if max(size) > (limit := MAX_LINE_POINTS if len(size) == 1 else MAX_SIDE):
        raise TokenizerError(f"A field of {size} exceeds {limit:,} points a side. Split it.")
    if math.prod(size) > MAX_VOLUME_POINTS:
        raise TokenizerError(f"A volume of {size} exceeds {MAX_VOLUME_POINTS:,} points. Split it.")


def as_fields(values: Any, rank: int = 2) -> Tensor:
    shape = tuple(values.shape if hasattr(values, "shape") else np.shape(values))
    if len(shape) < rank or 0 in shape[-rank:]:
        remedy = "Reshape them" + ", or use physics-4 for lines" * (len(shape) == 1 < rank)
        raise TokenizerError(f"Expected fields {LAYOUTS[rank]}, got the shape {shape}. {remedy}.")
    check_size(shape[-rank:])
    fields = as_tensor(values)
    if fields.is_floating_point() and (infinite := fields.isinf()).any():
        index = np.unravel_index(int(infinite.flatten().byte().argmax()), shape)
        raise TokenizerError(
            f"The fields hold an infinity at index {tuple(map(int, index))}. "
            "Replace it, with NaN if the point is missing."
        )
    return fields


def find_holes(fields: Tensor) -> Tensor:
    if not fields.is_floating_point():
        return torch.zeros_like(fields, dtype=torch.bool)
    return fields.isnan() | ((fields > _DEFAULT_FILL[0]) & (fields < _DEFAULT_FILL[1]))


def field_statistics(fields: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Each field's mean and deviation over its valid points, as [..., 1] for each of its axes."""
    rows = fields.reshape(-1, math.prod(fields.shape[-rank:]))
    groups = rows.split(max(1, _BLOCK_POINTS // rows.shape[1]))
    both = torch.cat([_row_statistics(group) for group in groups], 1)
    mean, std = both.view(2, *fields.shape[:-rank], *[1] * rank)
    return mean, std


def _row_statistics(rows: Tensor) -> Tensor:
    """In float64, and in blocks to bound memory."""
    count, origin, total, squares = rows.new_zeros(4, len(rows), dtype=torch.float64)
    for block in rows.split(_BLOCK_POINTS, 1):
        holes, values = find_holes(block), block.to(torch.float64, copy=True)
        # Sums about one of the values keep a small signal on a large mean, and a constant.
        largest = values.masked_fill_(holes, -torch.inf).amax(1).nan_to_num(neginf=0)
        origin = torch.where(count > 0, origin, largest)
        values.sub_(origin[:, None]).masked_fill_(holes, 0)
        count, total = count + (~holes).sum(1), total + values.sum(1)
        squares = squares + values.square_().sum(1)
    shift = total / count.clamp(min=1)
    variance = (squares / count.clamp(min=1) - shift**2).clamp(min=0)
    return torch.stack([origin + shift, variance.sqrt()])


def broadcast_statistics(
    mean: Tensor, std: Tensor, shape: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    if not (mean.isfinite().all() and std.isfinite().all() and (std >= 0).all()):
        raise TokenizerError("mean and std must be finite, and std not negative. Recompute them.")
    try:
        return mean.expand(shape), std.expand(shape)
    except RuntimeError:
        raise TokenizerError(
            f"mean {tuple(mean.shape)} and std {tuple(std.shape)} do not broadcast against fields "
            f"{shape}. Give one value for each channel the shape [C, 1, 1], with a 1 for each axis "
            "of the grid."
        ) from None


def standardise(fields: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Float32 in standard deviations, with NaN at the holes."""
    centred = (fields.double() - mean).masked_fill_(find_holes(fields), torch.nan)
    if (flat := std == 0).any():
        if (flat & (centred.abs() > 0)).any():
            raise TokenizerError("std is 0 for a field that differs from its mean. Pass std > 0.")
        std = std.masked_fill(flat, 1)
    return (centred / std).clamp_(-_CLAMP, _CLAMP).float()
