"""The points that a file has its values at, where those are not the grid that they are read on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import xarray as xr

from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.regridding import back_to_mesh, mesh_maps
from phaedra_data.core.regridding.grid_maps import grid_map, is_stretched
from phaedra_data.core.regridding.mesh import Mesh
from phaedra_data.core.regridding.sparse import SparseMap

# The attribute of a variable whose values are classes, and that of one written on a new grid.
INTERPOLATION, REGRIDDED_FROM = "interpolation", "regridded_from"
# The attribute that says whether a variable came on a mesh's nodes or on its cells.
MESH_LOCATION = "mesh_location"
# About 400 MB.
_CACHED_WEIGHTS = 2**25


def is_categorical(attrs: Mapping[str, Any]) -> bool:
    return "flag_values" in attrs or attrs.get(INTERPOLATION) == "nearest"


@dataclass(frozen=True, eq=False)
class GridPoints:
    """Another grid, with its axes in the order of the one that is read, and its coordinates."""

    grid: Grid
    coordinates: xr.Dataset
    maps_back: dict[Grid, SparseMap] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return str(self.grid)

    @cached_property
    def uneven(self) -> bool:
        return any(is_stretched(axis) for axis in self.grid.axes)

    @cached_property
    def weights(self) -> np.ndarray:
        """The relative size of each cell."""
        widths = [
            abs(np.gradient(axis.values or ())) if is_stretched(axis) else np.ones(axis.size)
            for axis in self.grid.axes
        ]
        sizes = np.prod(np.meshgrid(*widths, indexing="ij"), 0)
        latitudes = self.grid.angles("y")
        return sizes if latitudes is None else sizes * np.cos(latitudes).clip(1e-6)

    def to_grid(self, grid: Grid) -> SparseMap:
        return _between_grids(self.grid, grid)

    def from_grid(self, grid: Grid) -> SparseMap:
        if grid not in self.maps_back:
            self.maps_back[grid] = grid_map(grid, self.grid, average=False)
        return self.maps_back[grid]


@dataclass(frozen=True, eq=False)
class MeshPoints:
    """The nodes or the cells of a mesh. In a score, each counts the same."""

    mesh: Mesh
    location: str
    maps_back: dict[Grid, SparseMap] = field(default_factory=dict, repr=False)
    uneven = True
    weights = 1.0

    def __str__(self) -> str:
        return str(self.mesh)

    @property
    def grid(self) -> Grid:
        """The points as a list."""
        return Grid((Axis(self.mesh.dims[self.location], self.mesh.count(self.location)),))

    def to_grid(self, grid: Grid) -> SparseMap:
        found = _recent.map_of(self, key := map_key(self, grid))
        if key not in self.maps_back:
            # The way back is small and is saved, so it is built while the way there is at hand.
            self.maps_back.clear()
            self.maps_back[key] = back_to_mesh.from_grid(
                self.mesh, self.location, key, found.covered
            )
        return found

    def from_grid(self, grid: Grid) -> SparseMap:
        if (key := map_key(self, grid)) not in self.maps_back:
            self.to_grid(grid)
        return self.maps_back[key]


class _RecentMaps:
    """A study's maps to the grid may not all fit in memory, so the oldest are built again."""

    def __init__(self) -> None:
        self._maps: WeakKeyDictionary[MeshPoints, tuple[Grid, SparseMap]] = WeakKeyDictionary()

    def map_of(self, points: MeshPoints, grid: Grid) -> SparseMap:
        known, found = self._maps.pop(points, (None, None))
        if found is None or known != grid:
            found = mesh_maps.to_grid(points.mesh, points.location, grid)
            room = max(3, _CACHED_WEIGHTS // max(found.factors[0].nnz, 1))
            for oldest in list(islice(self._maps, max(0, len(self._maps) - room))):
                del self._maps[oldest]
        self._maps[points] = grid, found
        return found


Points = GridPoints | MeshPoints
_between_grids = lru_cache(maxsize=16)(grid_map)
_recent = _RecentMaps()


def map_key(points: Points, grid: Grid) -> Grid:
    """The grid as far as a map depends on it. Of a mesh's axes, only longitudes wrap around."""
    if isinstance(points, GridPoints):
        return grid
    return Grid(tuple(replace(a, periodic=a.periodic and a.degrees) for a in grid.axes))


@dataclass(frozen=True, eq=False)
class Regridding:
    """Where the files have their values.

    Attributes:
        points: For each variable and each trajectory. None stands for the grid itself.
        returns: Results are written and scored at those points, and not on the grid.
        too_graded: No grid within the limits keeps the fields.
    """

    points: Mapping[str, tuple[Points | None, ...]]
    returns: bool = False
    too_graded: bool = False

    def of(self, trajectories: Iterable[int]) -> "Regridding":
        chosen = list(trajectories)
        points = {name: tuple(each[i] for i in chosen) for name, each in self.points.items()}
        return replace(self, points=points)

    @property
    def distinct(self) -> list[Points]:
        return list({one: None for each in self.points.values() for one in each if one})

    @property
    def meshes(self) -> list[Mesh]:
        return list({one.mesh: None for one in self.distinct if isinstance(one, MeshPoints)})

    @property
    def is_one_grid(self) -> bool:
        """True if every field comes from the same other grid."""
        first, *others = {one for each in self.points.values() for one in each}
        return isinstance(first, GridPoints) and not others

    def __str__(self) -> str:
        kinds = self.meshes or self.distinct
        return f"{kinds[0]}" + f" and {len(kinds) - 1:,} more" * (len(kinds) > 1)
