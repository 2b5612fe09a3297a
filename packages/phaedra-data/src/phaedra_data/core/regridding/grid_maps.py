"""Maps between two grids, one axis at a time: means where it is coarser, else interpolation."""

import numpy as np
from scipy.sparse import csr_array

from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.regridding.sparse import SparseMap, normalised

# An axis is stretched if its widest spacing exceeds its narrowest by more than this factor, and
# some point lies this share of a cell off its even place. Rounded coordinates stay closer.
_WIDER, _DISPLACED = 1.05, 0.15


def is_stretched(axis: Axis) -> bool:
    if axis.values is None or axis.stretch <= _WIDER:
        return False
    values = np.unwrap(axis.values, period=360) if axis.degrees else np.array(axis.values)
    even, step = np.linspace(values[0], values[-1], axis.size, retstep=True)
    return bool(abs(values - even).max() > _DISPLACED * abs(step))


def ascending(axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The order of the points and their rising values. Longitudes begin after their widest gap.

    An axis without values covers the unit interval.
    """
    values = np.array(axis.values or (np.arange(axis.size) + 0.5) / axis.size)
    order = np.argsort(values)
    values = values[order]
    gaps = np.diff(values, append=values[0] + 360)
    if axis.degrees and 0 < gaps[-1] < gaps.max() / 1.5:
        start = gaps.argmax() + 1
        return np.roll(order, -start), np.r_[values[start:] - 360, values[:start]]
    return order, values


def cell_edges(centres: np.ndarray, latitude: bool = False) -> np.ndarray:
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return edges.clip(-90, 90) if latitude else edges


def latitude_axis(grid: Grid) -> int | None:
    angles = grid.angles("y")
    return None if angles is None or angles.size == 1 else int(np.argmax(angles.shape))


def fractional_index(centres: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Where `places` lie among rising `centres`. Past the ends, the last spacing continues."""
    before = (np.searchsorted(centres, places) - 1).clip(0, len(centres) - 2)
    return before + (places - centres[before]) / np.diff(centres)[before]


def grid_map(source: Grid, target: Grid, average: bool = True) -> SparseMap:
    """The grids have their axes in one order. Without `average`, every axis is interpolated."""
    latitude = latitude_axis(source)
    pairs = enumerate(zip(source.axes, target.axes, strict=True))
    factors = (_axis_map(ours, theirs, i == latitude, average) for i, (ours, theirs) in pairs)
    return SparseMap(tuple(factors), target.size)


def _axis_map(source: Axis, target: Axis, latitude: bool, average: bool) -> csr_array:
    if source.values is None or target.values is None:
        source, target = (Axis("", a.size, periodic=a.periodic) for a in (source, target))
    (columns, ours), (rows, theirs) = ascending(source), ascending(target)
    shape = target.size, source.size
    if min(shape) == 1:
        return normalised(csr_array(np.ones(shape)))
    period, length = (np.ptp(cell_edges(values)) for values in (ours, theirs))
    wraps = source.periodic or (target.periodic and abs(period - length) < period / source.size)
    if turn := 360 if source.degrees else period * wraps:
        theirs = theirs - turn * np.round((theirs.mean() - ours.mean()) / turn)
    step = np.diff(ours).mean()
    if source.size == target.size and abs(ours - theirs).max() < 0.01 * np.diff(ours).min():
        return csr_array((np.ones(source.size), (rows, columns)), shape)
    if wraps:
        ours, columns = np.r_[ours - turn, ours, ours + turn], np.tile(columns, 3)
    coarser = average and np.diff(theirs).mean() > 1.001 * step
    weights, row, column = _overlaps(ours, theirs, latitude) if coarser else _linear(ours, theirs)
    return normalised(csr_array((weights, (rows[row], columns[column])), shape))


def _overlaps(ours: np.ndarray, theirs: np.ndarray, latitude: bool) -> tuple[np.ndarray, ...]:
    """First-order conservative remapping: a weight is the length or area that two cells share."""
    source, target = cell_edges(ours, latitude), cell_edges(theirs, latitude)
    cuts = np.union1d(source, target).clip(max(source[0], target[0]), min(source[-1], target[-1]))
    middles = (cuts[1:] + cuts[:-1]) / 2
    row = np.searchsorted(target[1:-1], middles)
    inside = (theirs[row] >= source[0]) & (theirs[row] <= source[-1])
    kept = inside & (np.diff(cuts) > 1e-6 * np.diff(ours).min())
    weights = np.diff(np.sin(np.radians(cuts)) if latitude else cuts)
    return weights[kept], row[kept], np.searchsorted(source[1:-1], middles)[kept]


def _linear(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Values continue for less than one spacing past the last point."""
    places = fractional_index(ours, theirs).round(9)
    row = np.flatnonzero((places > -0.99) & (places < len(ours) - 0.01))
    before = np.floor(places[row]).clip(0, len(ours) - 2).astype(int)
    share = places[row] - before
    return np.r_[1 - share, share], np.r_[row, row], np.r_[before, before + 1]
