"""Moves a plane's frames along their own optical flow, as nowcasts of rain do.

The flow d minimises the sum of (u_t(x) - u_(t-1)(x - d))^2 over a wide window, after Lucas and
Kanade. It is refined a few times, on ever less blurred frames.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_ar.grid.padding import constant, with_margin

# In points: the width of the blur in each refinement, and the side of a cell with one velocity.
_BLURS, _CELL = (9, 5, 3), 8
# A cell's window reaches this many cells to each side, twice over.
_REACH = 2
# Where a window is nearly empty, the whole frame's motion counts with this weight.
_WHOLE_FRAME = 0.1
# In points: how far a periodic field can move in all the frames of a context.
_MARGIN = 24


def moved(frames: Tensor, periodic: Sequence[bool]) -> Tensor:
    """Brings each of [B, K, C, H, W] to where it will lie at the time of the next frame."""
    # The strongest cells would otherwise decide alone.
    flow = optical_flow(frames[:, -3:].asinh(), periodic)
    ages = range(frames.shape[1], 0, -1)
    return torch.stack(
        [warped(frames[:, -age], age * flow, periodic, "bicubic") for age in ages], 1
    )


def optical_flow(frames: Tensor, periodic: Sequence[bool]) -> Tensor:
    """The displacement in a step [B, 2, H, W], in points. All the channels share it."""
    flow, channels = torch.zeros_like(frames[:, :2, 0]), frames.shape[2]
    for width in _BLURS:
        smooth = _blurred(frames.flatten(1, 2), width, periodic)
        before, after = warped(smooth[:, :-channels], flow, periodic), smooth[:, channels:]
        wide = with_margin((before + after) / 2, 1, periodic)
        a = (wide[..., 2:, 1:-1] - wide[..., :-2, 1:-1]) / 2
        b = (wide[..., 1:-1, 2:] - wide[..., 1:-1, :-2]) / 2
        # What the whole displacement has to explain, and not only its refinement.
        gap = before - after + a * flow[:, :1] + b * flow[:, 1:]
        sums = torch.stack([x.sum(1) for x in (a * a, a * b, b * b, a * gap, b * gap)], 1)
        cells = F.avg_pool2d(sums * _is_seen(flow, periodic), _CELL, ceil_mode=True)
        for _ in range(2):
            cells = _blurred(cells, 2 * _REACH + 1, periodic)
        cells = cells + _WHOLE_FRAME * cells.mean((2, 3), keepdim=True)
        aa, ab, bb, a_gap, b_gap = cells.unbind(1)
        aa, bb = (x + 0.01 * (aa + bb) + 1e-8 for x in (aa, bb))
        solved = torch.stack([bb * a_gap - ab * b_gap, aa * b_gap - ab * a_gap], 1)
        flow = F.interpolate(solved / (aa * bb - ab * ab)[:, None], flow.shape[2:], mode="bilinear")
    return flow


def _blurred(fields: Tensor, width: int, periodic: Sequence[bool]) -> Tensor:
    wide = with_margin(fields, width // 2, periodic)
    return F.avg_pool2d(F.avg_pool2d(wide, (width, 1), 1), (1, width), 1)


def _is_seen(flow: Tensor, periodic: Sequence[bool]) -> Tensor:
    """False where the field has come in through an open edge."""
    origins, seen = _points(flow.shape[2:], flow.device) - flow, torch.ones_like(flow[:, :1])
    for axis in (axis for axis, wraps in enumerate(periodic) if not wraps):
        along = origins[:, axis : axis + 1]
        seen = seen * ((along >= 0) & (along <= flow.shape[2 + axis] - 1))
    return seen


def warped(
    fields: Tensor, flow: Tensor, periodic: Sequence[bool], mode: str = "bilinear"
) -> Tensor:
    """The values at x - flow. What comes in through an open edge is like the edge."""
    margin = _MARGIN * any(periodic)
    wide = with_margin(fields, margin, periodic)
    rows, columns = (_points(flow.shape[2:], flow.device) - flow + margin).unbind(1)
    places = [2 * x / (n - 1) - 1 for x, n in ((columns, wide.shape[3]), (rows, wide.shape[2]))]
    return F.grid_sample(wide, torch.stack(places, -1), mode, "border", align_corners=True)


@constant
def _points(size: torch.Size, device: torch.device) -> Tensor:
    return torch.stack(
        torch.meshgrid([torch.arange(n, device=device) for n in size], indexing="ij")
    )
