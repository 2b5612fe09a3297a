"""Exact zeros in fields with nothing below zero, such as rain. Tokens alone would blur them."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
import torch

from phaedra_data.core.description import Channel, Statistics
from phaedra_data.store.manifest import Manifest

Fields = TypeVar("Fields", np.ndarray, torch.Tensor)

# Unpacking leaves a zero a rounding error off, to either side. In standard deviations.
ROUNDING = 1e-5
# The thresholds to choose from, in standard deviations.
THRESHOLDS = np.concatenate([[0], 2.0 ** np.arange(-16, 1, 0.125)])


def dry_thresholds(manifest: Manifest, names: Iterable[str]) -> list[float | None]:
    """Of these channels of a store, in their own units. None for one that is never dry."""
    return [manifest.fidelity[n].dry_below if n in manifest.fidelity else None for n in names]


def with_dry_points(fields: Fields, thresholds: Sequence[float | None], rank: int) -> Fields:
    """Fields [..., C, *grid], with zero for each value up to its channel's threshold.

    It is for values whose true dry points are unknown, such as a forecast's. Holes stay.
    """
    floors = np.reshape([-np.inf if one is None else one for one in thresholds], (-1, *[1] * rank))
    if isinstance(fields, torch.Tensor):
        return fields.masked_fill(fields <= fields.new_tensor(floors), 0)
    return np.where(fields <= floors.astype(fields.dtype), 0, fields)


def _grid_axes(fields: np.ndarray, leading: int) -> tuple[int, ...]:
    return tuple(range(leading, fields.ndim))


def find_dry(
    fields: np.ndarray, channels: Sequence[Channel], statistics: Statistics
) -> np.ndarray | None:
    """The dry points of [T, C, *grid], or None. Declared channels are clipped at zero anyway."""
    zeros = np.zeros(fields.shape, bool)
    for c, channel in enumerate(channels):
        if not channel.bounds[0] <= 0 <= channel.bounds[1]:
            continue
        margin, values = ROUNDING * statistics[channel.name].std, fields[:, c]
        lowest = np.fmin.reduce(values, _grid_axes(values, 1))
        for t in np.flatnonzero((lowest <= margin) & (channel.non_negative | (lowest >= -margin))):
            zeros[t, c] = values[t] <= margin
    return zeros if zeros.any() else None


def restore_dry(fields: np.ndarray, dry: np.ndarray, rank: int) -> None:
    """Sets the dry points to zero, and lifts the rest of their fields to zero at least."""
    has_dry = dry.any(_grid_axes(dry, dry.ndim - rank), keepdims=True)
    np.maximum(fields, 0, out=fields, where=has_dry)
    fields[dry] = 0


def count_below(restored: np.ndarray, std: float) -> np.ndarray:
    """How many of the values each of the `THRESHOLDS` would set to zero."""
    small = np.sort(restored[restored <= std * THRESHOLDS[-1]])
    return np.searchsorted(small, (std * THRESHOLDS).astype(small.dtype), "right")


def fitted_threshold(below: np.ndarray, dry_points: float, std: float) -> float:
    """The one that leaves as many points dry as there were, so the wet area stays unbiased."""
    return float(std * THRESHOLDS[np.abs(below - dry_points).argmin()])
