"""From the arrays that users have to standardised float32 fields."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from phaedra_tokenizer.errors import TokenizerError

MAX_SIDE = 16_384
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


def as_fields(values: Any) -> Tensor:
    shape = tuple(values.shape if hasattr(values, "shape") else np.shape(values))
    if len(shape) < 2 or 0 in shape[-2:]:
        raise TokenizerError(f"Expected fields [..., H, W], got the shape {shape}. Reshape them.")
    if max(shape[-2:]) > MAX_SIDE:
        raise TokenizerError(
            f"A field of {shape[-2:]} exceeds {MAX_SIDE:,} points a side. Split it."
        )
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


def own_statistics(field: Tensor) -> tuple[float, float]:
    """Mean and deviation of one field's valid points, in float64 and in blocks to bound memory."""
    blocks = field.split(max(1, _BLOCK_POINTS // field.shape[1]))
    count, origin, total, squares = 0, 0.0, 0.0, 0.0
    for block in blocks:
        holes = find_holes(block)
        values = (block[~holes] if holes.any() else block.flatten()).double()
        if len(values):
            # Sums about one of the values keep a small signal on a large mean, and a constant.
            origin = origin if count else float(values[0])
            values = values - origin
            count, total = count + len(values), total + float(values.sum())
            squares += float(values @ values)
    shift = total / max(count, 1)
    return origin + shift, max(squares / max(count, 1) - shift**2, 0.0) ** 0.5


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
            f"{shape}. Give one value for each channel the shape [C, 1, 1]."
        ) from None


def standardise(fields: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """Float32 in standard deviations, with NaN at the holes."""
    centred = (fields.double() - mean).masked_fill_(find_holes(fields), torch.nan)
    if (flat := std == 0).any():
        if (flat & (centred.abs() > 0)).any():
            raise TokenizerError("std is 0 for a field that differs from its mean. Pass std > 0.")
        std = std.masked_fill(flat, 1)
    return (centred / std).clamp_(-_CLAMP, _CLAMP).float()
