"""How much of a grid another set of points reaches."""

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import Grid
from phaedra_data.core.regridding.grid_maps import ascending, cell_edges
from phaedra_data.core.regridding.mesh import NODE
from phaedra_data.core.regridding.mesh_maps import mesh_axes
from phaedra_data.core.regridding.points import GridPoints, MeshPoints, Points

# The share of a grid's length by which a mesh's ends may differ from it.
_SLACK = 0.02


def check_overlap(points: Points, grid: Grid, origin: str) -> None:
    if isinstance(points, GridPoints):
        apart = not all(factor.nnz for factor in points.to_grid(grid).factors)
    elif any(axis.values is None for axis in grid.axes):
        raise DataError(
            f"The grid {grid} has no coordinates, so the mesh of {origin} has no place on it. "
            "Give its axes values."
        )
    else:
        low, high = _ends(points, grid)
        apart = (low >= 1).any() or (high <= 0).any()
        apart |= points.mesh.on_sphere != any(axis.degrees for axis in grid.axes)
    if apart:
        raise DataError(
            f"{origin} lies outside the grid {grid}. Give data of that region, in the same units."
        )


def covers(points: Points, grid: Grid) -> bool:
    """Whether a grid reaches every point of `grid`, and has its length if that is periodic.

    A mesh may also lie within `grid`, since its boundary is a part of the problem.
    """
    if isinstance(points, MeshPoints):
        low, high = _ends(points, grid)
        around = (low < _SLACK) & (high > 1 - _SLACK)
        return bool((around | ((low > -_SLACK) & (high < 1 + _SLACK))).all())
    for own, axis in zip(points.grid.axes, grid.axes, strict=True):
        if own.values and axis.values and (axis.periodic or own.periodic) and not axis.degrees:
            ours, theirs = (np.ptp(cell_edges(ascending(one)[1])) for one in (own, axis))
            if abs(ours - theirs) > 1.01 * ours / min(own.size, axis.size):
                return False
    mapping = points.to_grid(grid)
    # Coordinates in other units may reach around the whole grid with a cell or two.
    spanned = (len(np.unique(f.indices)) >= min(3, *f.shape) for f in mapping.factors)
    return bool(mapping.covered.all()) and all(spanned)


def _ends(points: MeshPoints, grid: Grid) -> np.ndarray:
    """Where the mesh begins and ends along each axis, from 0 at the grid's first point to 1."""
    shares = []
    places, axes = points.mesh.places(NODE).T, mesh_axes(points.mesh, grid)
    for values, axis in zip(places, (grid.axes[i] for i in axes), strict=True):
        low, high = ascending(axis)[1][[0, -1]]
        if axis.degrees:
            values = (values - (low + high) / 2 + 180) % 360 + (low + high) / 2 - 180
        whole = axis.degrees and axis.periodic
        shares.append(
            (0, 1) if whole else (np.array([values.min(), values.max()]) - low) / (high - low)
        )
    return np.transpose(shares)
