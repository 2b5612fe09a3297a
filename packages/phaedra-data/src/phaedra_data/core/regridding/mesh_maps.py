"""The map from a mesh's nodes or cells to a grid."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from phaedra_data.core.grid import Grid
from phaedra_data.core.regridding.grid_maps import ascending, cell_edges
from phaedra_data.core.regridding.locating import locate
from phaedra_data.core.regridding.mesh import CELL, NODE, Mesh, unit_vectors
from phaedra_data.core.regridding.sparse import SparseMap, normalised

_AT_ONCE = 2**16
# The points at which a mesh is sampled to take the means over a coarser grid's cells.
_MOST_SAMPLES = 2**22


def mesh_axes(mesh: Mesh, grid: Grid) -> list[int]:
    """Where the grid has each of the mesh's directions."""
    wanted, known = mesh.directions or "yx", [axis.direction for axis in grid.axes]
    return [known.index(d) for d in wanted] if set(known) == set(wanted) else [*range(grid.rank)]


def to_grid(mesh: Mesh, location: str, grid: Grid) -> SparseMap:
    """A point outside the mesh is a hole. A grid cell that spans several cells gets their mean."""
    axes = mesh_axes(mesh, grid)
    orders, centres = zip(*(ascending(grid.axes[i]) for i in axes), strict=True)
    matrix = _sampled(mesh, location, centres)
    ratios = np.array([np.diff(values).mean() for values in centres]) / mesh.spacings[0]
    most = (_MOST_SAMPLES / matrix.shape[0]) ** (1 / grid.rank)
    if (parts := np.minimum(ratios + 0.25, most).astype(int).clip(1)).max() > 1:
        matrix = _averaged(mesh, location, centres, parts, matrix)
    rows = np.empty([len(order) for order in orders], int)
    rows[np.ix_(*orders)] = np.arange(rows.size).reshape(rows.shape)
    matrix = matrix[rows.transpose(np.argsort(axes)).ravel()]
    return SparseMap((matrix,), grid.size, monotone=location == CELL)


def _sampled(mesh: Mesh, location: str, axes: Sequence[np.ndarray]) -> csr_array:
    points, simplices, weights = locate(mesh, axes)
    shape = [len(axis) for axis in axes]
    size = math.prod(shape), mesh.count(location)
    if location == NODE:
        entries = np.repeat(points, mesh.rank + 1), mesh.simplices[simplices].ravel()
        return normalised(csr_array((weights.ravel(), entries), size))
    index = np.unravel_index(points, shape)
    places = np.stack([axis[i] for axis, i in zip(axes, index, strict=True)], 1)
    vectors = unit_vectors(places) if mesh.on_sphere else places
    found = _reconstruction(mesh, mesh.parents[simplices], vectors).tocoo()
    return normalised(csr_array((found.data, (points[found.row], found.col)), size))


def _reconstruction(mesh: Mesh, cells: np.ndarray, vectors: np.ndarray) -> csr_array:
    """Each cell's value plus its slope, fitted by least squares to the cells across its faces."""
    middles, incidence = mesh.vectors(CELL), mesh.incidence
    filled = np.bincount(mesh.parents, minlength=len(middles)) > 0
    # A cell that is one layer thick has each of its corners twice.
    corners = np.bincount(mesh.simplices.ravel(), minlength=len(mesh.nodes)) > 0
    transposed = csr_array((incidence * filled[:, None] * corners).T)
    blocks = [csr_array((0, len(middles)))]
    for start in range(0, len(cells), _AT_ONCE):
        own, places = cells[start : start + _AT_ONCE], vectors[start : start + _AT_ONCE]
        shared = (incidence[own] @ transposed).tocoo()
        across = (shared.data >= mesh.rank) & (shared.col != own[shared.row])
        row, other = shared.row[across], shared.col[across]
        steps = middles[other] - middles[own[row]]
        if mesh.on_sphere:
            steps -= middles[own[row]] * (steps * middles[own[row]]).sum(1, keepdims=True)
        lengths = np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-300)
        units = steps / lengths
        moments = np.tile(1e-9 * np.eye(steps.shape[1]), (len(own), 1, 1))
        np.add.at(moments, row, units[:, :, None] * units[:, None])
        solved = np.linalg.solve(moments, (places - middles[own])[..., None])[..., 0]
        weights = (solved[row] * units / lengths).sum(1).round(7)
        data = np.r_[weights, 1 - np.bincount(row, weights, len(own))]
        entries = np.r_[row, np.arange(len(own))], np.r_[other, own]
        blocks.append(csr_array((data, entries), (len(own), len(middles))))
    return csr_array(vstack(blocks))


def _averaged(
    mesh: Mesh, location: str, centres: Sequence[np.ndarray], parts: np.ndarray, single: csr_array
) -> csr_array:
    """The mean of `parts` samples along each axis. A cell that a boundary cuts keeps its centre."""
    finer = [
        np.interp((np.arange(len(c) * n) + 0.5) / n, np.arange(len(c) + 1), cell_edges(c))
        for c, n in zip(centres, parts, strict=True)
    ]
    samples = _sampled(mesh, location, finer)
    groups = np.arange(single.shape[0]).reshape([len(c) for c in centres])
    for axis, count in enumerate(parts):
        groups = groups.repeat(count, axis)
    groups = groups.ravel()
    whole = np.bincount(groups, np.diff(samples.indptr) > 0) == parts.prod()
    whole &= np.diff(single.indptr) > 0
    sums = csr_array((whole[groups].astype(float), (groups, np.arange(len(groups)))))
    return normalised(csr_array(sums @ samples + single * ~whole[:, None]))
