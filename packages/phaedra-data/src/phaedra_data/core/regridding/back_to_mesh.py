"""The map from a grid back to a mesh's nodes or cells, which is exact for linear fields."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from phaedra_data.core.grid import Grid
from phaedra_data.core.regridding.grid_maps import ascending, fractional_index
from phaedra_data.core.regridding.mesh import NODE, Mesh
from phaedra_data.core.regridding.mesh_maps import mesh_axes
from phaedra_data.core.regridding.sparse import SparseMap, normalised
from phaedra_data.core.regridding.walls import ThinWalls, boundary_of

_AT_ONCE = 2**15


def from_grid(mesh: Mesh, location: str, grid: Grid, covered: np.ndarray) -> SparseMap:
    """Interpolates between the `covered` points, and extrapolates from them to a boundary."""
    index, (facets, inner) = _index(mesh, mesh.places(location), grid), boundary_of(mesh)
    columns = _columns(grid, covered)
    walls = _index(mesh, mesh.places(NODE)[facets[inner]], grid)
    stencils = _Stencils(columns, ThinWalls(walls, columns >= 0))
    inside = np.flatnonzero(((index > 0) & (index < np.add(grid.size, 1))).all(1) & covered.any())
    entries = [(np.empty(0), np.empty(0, int), np.empty(0, int))]
    for rows in np.split(inside, range(_AT_ONCE, len(inside), _AT_ONCE)):
        weights, used = stencils.multilinear(index[rows])
        broken = ((used < 0) & (weights > 0)).any(1)
        entries.append(_entries(rows[~broken], weights[~broken], used[~broken]))
        if broken.any():
            entries.append(_entries(rows[broken], *stencils.fitted(index[rows[broken]])))
    data, row, column = map(np.concatenate, zip(*entries, strict=True))
    matrix = csr_array((data, (row, column)), (len(index), covered.size))
    return SparseMap((normalised(matrix),), (len(index),))


def _index(mesh: Mesh, places: np.ndarray, grid: Grid) -> np.ndarray:
    """Where places [..., rank] lie in `_columns`."""
    index = np.empty_like(places)
    for values, number in zip(np.moveaxis(places, -1, 0), mesh_axes(mesh, grid), strict=True):
        centres = ascending(grid.axes[number])[1]
        if grid.axes[number].degrees:
            values = (values - centres.mean() + 180) % 360 + centres.mean() - 180
        index[..., number] = 1 + fractional_index(centres, values).round(6)
    return index


def _columns(grid: Grid, covered: np.ndarray) -> np.ndarray:
    """Each point's column of the map or else -1, along rising axes and with a border."""
    rising = np.ix_(*(ascending(axis)[0] for axis in grid.axes))
    columns = np.where(covered, np.arange(covered.size).reshape(grid.size), -1)[rising]
    columns = np.pad(columns, 1, constant_values=-1)
    for number, axis in enumerate(grid.axes):
        if axis.degrees and axis.periodic:
            view = np.moveaxis(columns, number, 0)
            view[0], view[-1] = view[-2], view[1]
    return columns


def _entries(rows: np.ndarray, weights: np.ndarray, used: np.ndarray) -> tuple[Any, Any, Any]:
    kept = (weights != 0) & (used >= 0)
    return weights[kept], np.broadcast_to(rows[:, None], kept.shape)[kept], used[kept]


class _Stencils:
    """For points [P, rank], each method gives weights [P, K] and the columns that they are for."""

    def __init__(self, columns: np.ndarray, walls: ThinWalls) -> None:
        self.columns, self.walls = columns, walls

    def _around(
        self, index: np.ndarray, centres: np.ndarray, shifts: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The grid points near `centres`, and the columns of those that no wall hides."""
        near = centres[:, None] + list(product(shifts, repeat=self.columns.ndim))
        used = self.columns[*np.moveaxis(near, 2, 0)]
        return near, np.where(self.walls.hide(index, near), -1, used)

    def multilinear(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        corners, used = self._around(index, index.astype(int), (0, 1))
        return (1 - abs(corners - index[:, None])).prod(2), used

    def fitted(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A plane through the nearest usable grid point and those that touch it."""
        anchors = self._anchors(index)
        around, used = self._around(index, anchors, (-1, 0, 1))
        used[:, used.shape[1] // 2] = self.columns[*anchors.T]
        steps = around - index[:, None]
        weights = (used >= 0) / ((steps**2).sum(2) + 0.1) ** 2
        weights /= weights.sum(1, keepdims=True)
        middle = (weights[..., None] * steps).sum(1)
        steps = steps - middle[:, None]
        moments = np.einsum("pk,pki,pkj->pij", weights, steps, steps) + 1e-9 * np.eye(
            index.shape[1]
        )
        # Far from any covered point, as in a channel that the grid misses, a slope says nothing.
        reach = middle * (abs(middle).max(1, keepdims=True) < 2.5)
        slopes = np.linalg.solve(moments, -reach[..., None])
        return weights * (1 + (steps @ slopes)[..., 0]), used

    def _anchors(self, index: np.ndarray) -> np.ndarray:
        last = np.subtract(self.columns.shape, 2)
        near, used = self._around(index, np.rint(index).astype(int).clip(1, last), (-1, 0, 1))
        usable = (used >= 0) & ((near > 0) & (near <= last)).all(2)
        distances = np.where(usable, ((near - index[:, None]) ** 2).sum(2), np.inf)
        anchors = near[np.arange(len(index)), distances.argmin(1)]
        if (far := ~usable.any(1)).any():
            anchors[far] = self._covered.data[self._covered.query(index[far])[1]]
        return anchors

    @cached_property
    def _covered(self) -> Any:
        from scipy.spatial import KDTree

        inner = self.columns[(slice(1, -1),) * self.columns.ndim]
        return KDTree(np.argwhere(inner >= 0) + 1, balanced_tree=False)
