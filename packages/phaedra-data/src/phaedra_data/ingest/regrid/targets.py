"""The grid to read on: one that suits the spacing, one of given sizes, or another source's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from phaedra_data.core import limits
from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import RANKS, Axis, Grid
from phaedra_data.core.names import find
from phaedra_data.core.regridding.grid_maps import (
    ascending,
    cell_edges,
    is_stretched,
    latitude_axis,
)
from phaedra_data.core.regridding.mesh import CELL, NODE
from phaedra_data.core.regridding.points import MeshPoints
from phaedra_data.ingest.options import ReadOptions

# A first grid has at most this many points along each axis for each one that the data has.
_OVERSAMPLING = 2
_ATTRIBUTES = {
    "latitude": {"standard_name": "latitude", "units": "degrees_north"},
    "longitude": {"standard_name": "longitude", "units": "degrees_east"},
}


@dataclass(frozen=True)
class Extent:
    """One axis of a grid whose size is still open.

    Attributes:
        axis: As the data has it, with the size that suits the data.
        low, high: The first and the last point or, if `centred`, the outer edges of their cells.
        finest: The smallest spacing that the data has. None leaves the axis as it is.
    """

    axis: Axis
    low: float
    high: float
    centred: bool = False
    finest: float | None = None

    def with_size(self, size: int) -> Axis:
        if self.finest is None and self.axis.size in (1, size):
            return self.axis
        places = (np.arange(size) + 0.5) / size if self.centred else np.linspace(0, 1, size)
        values = self.low + places * (self.high - self.low)
        known = None if self.axis.values is None else tuple(values.tolist())
        return replace(self.axis, size=size, values=known)

    def coarseness(self, size: int) -> float:
        """The spacing at this size over the finest of the data."""
        return abs(self.high - self.low) / (size - 1) / self.finest if self.finest else 0.0


def grid_extents(grid: Grid) -> list[Extent]:
    """An even axis keeps the outer edges of its cells, and a stretched one its end points."""
    extents = []
    for number, axis in enumerate(grid.axes):
        order, centres = ascending(axis)
        direction = -1 if (np.diff(order) < 0).all() else 1
        edges = cell_edges(centres, number == latitude_axis(grid))
        if not is_stretched(axis):
            low, high = edges[[0, -1]][::direction]
            extents.append(Extent(axis, low, high, centred=True))
            continue
        ends, finest = (edges if axis.periodic else centres)[[0, -1]], np.diff(centres).min()
        size = min(round(np.ptp(ends) / finest) + (not axis.periodic), _OVERSAMPLING * axis.size)
        size = min(size, limits.MAX_SIDE if grid.rank > 1 else limits.MAX_LINE)
        low, high = ends[::direction]
        extents.append(Extent(replace(axis, size=size), low, high, axis.periodic, finest))
    return extents


def mesh_extents(lists: Sequence[MeshPoints], options: ReadOptions) -> list[Extent]:
    """The box around all meshes, or the part of it that `select` keeps."""
    meshes = list({points.mesh: None for points in lists})
    first, centred = meshes[0], all(points.location == CELL for points in lists)
    places = [mesh.places(NODE) for mesh in meshes]
    ends = np.array([np.min([p.min(0) for p in places], 0), np.max([p.max(0) for p in places], 0)])
    steps = np.median([mesh.spacings[0] for mesh in meshes], 0)
    finest = float(np.median([mesh.spacings[1] for mesh in meshes]))
    axes = [Axis(name, 0, name, values=()) for name in first.directions]
    if first.on_sphere:
        ends[:, 1] = _longitudes(np.concatenate(places)[:, 1], steps[1])
        ends[:, 0] = np.where(abs(ends[:, 0]) > 90 - 2 * steps[0], (-90, 90), ends[:, 0])
        axes = [Axis("latitude", 0, "y", values=()), Axis("longitude", 0, "x", False, (), True)]
    # A mesh of triangles has two cells for each node, and one of tetrahedra six.
    values = max(points.mesh.count(points.location) for points in lists)
    ratio = (values / np.prod(np.ptp(ends, axis=0) / steps)) ** (1 / first.rank)
    steps = steps / np.clip(1, ratio / 1.1, _OVERSAMPLING * ratio)
    for typed, wanted in options.select.items():
        if name := find(typed, [axis.name for axis in axes]):
            number = [axis.name for axis in axes].index(name)
            ends[:, number] = _selected(axes[number], ends[:, number], wanted)
    sizes = np.ptp(ends, axis=0) / steps
    sizes /= max(1, (sizes.prod() / limits.MAX_CHOSEN_POINTS) ** (1 / first.rank))
    extents = []
    for axis, size, (low, high) in zip(axes, sizes, ends.T, strict=True):
        in_cells = centred or first.on_sphere
        size = int(np.clip(round(size) + (not in_cells), 2, limits.MAX_SIDE))
        axis = replace(axis, size=size, periodic=bool(axis.degrees and high - low == 360))
        extents.append(Extent(axis, low, high, in_cells, finest))
    return extents


def _longitudes(east: np.ndarray, step: float) -> tuple[float, float]:
    """The whole circle, or all of it but the widest gap."""
    east = np.unique(east % 360)
    gaps = np.diff(east, append=east[0] + 360)
    if gaps.max() < 3 * step:
        return 0.0, 360.0
    start = (east[(gaps.argmax() + 1) % len(east)] + 180) % 360 - 180
    return start, start + 360 - gaps.max()


def _selected(axis: Axis, ends: np.ndarray, wanted: object) -> tuple[float, float]:
    try:
        first, last = str(wanted).split(":")
        low, high = sorted((float(first or ends[0]), float(last or ends[1])))
    except ValueError:
        low = high = ends[0]
    if not (axis.degrees and high - low <= 360):
        low, high = max(low, ends[0]), min(high, ends[1])
    if not low < high:
        raise DataError(
            f"$select keeps no part of the mesh. Give {axis.name} a range within "
            f"{ends[0]:g}:{ends[1]:g}.",
            select=...,
        )
    return low, high


def asked_sizes(extents: Sequence[Extent], asked: Sequence[int], of_a_mesh: bool) -> list[int]:
    """One number is the size of the longest side, and the others keep their proportion."""
    sides = [abs(e.high - e.low) if of_a_mesh else e.axis.size for e in extents]
    if len(asked) == 1:
        asked = [max(2, round(asked[0] * side / max(sides))) for side in sides]
    if len(asked) != len(extents):
        names = " x ".join(extent.axis.name for extent in extents)
        raise DataError(
            f"$regrid gives {len(asked)} sizes, and the data is a {RANKS[len(extents)]} ({names}). "
            "Give one size, or one for each axis.",
            regrid=...,
        )
    longest = limits.MAX_SIDE if len(asked) > 1 else limits.MAX_LINE
    most = limits.MAX_MESH_POINTS if of_a_mesh else limits.MAX_FIELD_POINTS
    if max(asked) > longest or math.prod(asked) > most:
        raise DataError(
            f"$regrid asks for {' x '.join(map(str, asked))} points, and the limits are "
            f"{longest:,} a side and {most:,} in all. Ask for fewer.",
            regrid=...,
        )
    return list(asked)


def finer_sizes(extents: Sequence[Extent], sizes: Sequence[int]) -> list[int] | None:
    """Twice as fine along each axis that is not yet finer than the data. None past the limits."""
    finer = [
        2 * size - (not extent.centred) if extent.coarseness(size) > 0.75 else size
        for extent, size in zip(extents, sizes, strict=True)
    ]
    fits = math.prod(finer) <= limits.MAX_CHOSEN_POINTS
    fits &= len(finer) == 1 or max(finer) <= limits.MAX_SIDE
    return finer if fits and finer != list(sizes) else None


def grid_of(extents: Sequence[Extent], sizes: Sequence[int]) -> Grid:
    return Grid(tuple(e.with_size(size) for e, size in zip(extents, sizes, strict=True)))


def axis_coordinates(grid: Grid, known: xr.Dataset) -> xr.Dataset:
    """The values of the axes, with the attributes that `known` has for them."""
    found = {}
    for axis in (axis for axis in grid.axes if axis.values):
        attrs = known[axis.name].attrs if axis.name in known else _ATTRIBUTES.get(axis.name, {})
        kept = {key: value for key, value in attrs.items() if key not in ("bounds", "actual_range")}
        found[axis.name] = axis.name, np.array(axis.values), kept
    return xr.Dataset(coords=found)


def spatial_coordinates(description: Description) -> xr.Dataset:
    """Those that run along the grid and along no axis of samples or time."""
    known, space = description.coordinates, set(description.grid.dims)
    outer = {*description.samples, description.time_dim}
    others = (n for n, v in known.variables.items() if outer & {*v.dims} or not space & {*v.dims})
    return known.drop_vars(list(others)).drop_attrs(deep=False)
