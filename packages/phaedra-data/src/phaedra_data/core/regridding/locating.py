"""Finds the simplex of a mesh that each point of a grid lies in, and its place there.

Each simplex tries the points in the box around it, so the work grows with the cells plus the
points. A point in no simplex, as inside a body or on land, is not found.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from phaedra_data.core.regridding.mesh import NODE, Mesh, in_degrees, unit_vectors

_SIMPLICES_AT_ONCE, _POINTS_AT_ONCE = 2**16, 2**18
# A point may lie this share of a simplex outside it, since files round their nodes.
_SLACK = 1e-4


class Located(NamedTuple):
    """Flat indices into the grid, each point's simplex, and its weights on that one's corners."""

    points: np.ndarray
    simplices: np.ndarray
    weights: np.ndarray


def locate(mesh: Mesh, axes: Sequence[np.ndarray]) -> Located:
    """`axes` holds the grid's rising values along each of the mesh's directions."""
    shape, nodes = [len(axis) for axis in axes], mesh.vectors(NODE)
    taken = np.zeros(np.prod(shape), bool)
    found = [Located(np.empty(0, int), np.empty(0, int), np.empty((0, mesh.rank + 1)))]
    if mesh.on_sphere:
        axes = axes[0], np.concatenate([axes[1] + turn for turn in (-720, -360, 0, 360)])
    for start in range(0, len(mesh.simplices), _SIMPLICES_AT_ONCE):
        corners = nodes[mesh.simplices[start : start + _SIMPLICES_AT_ONCE]]
        low, high = _caps(corners) if mesh.on_sphere else _boxes(corners)
        first = np.stack([np.searchsorted(a, low[:, i]) for i, a in enumerate(axes)], 1)
        stop = np.stack([np.searchsorted(a, high[:, i], "right") for i, a in enumerate(axes)], 1)
        used = np.flatnonzero((stop > first).all(1))
        corners, first, sides = corners[used], first[used], (stop - first)[used]
        origins = corners[:, 0] * (not mesh.on_sphere)
        inverses = np.linalg.inv(corners if mesh.on_sphere else corners[:, 1:] - corners[:, :1])
        for owner, index in _candidates(first, sides):
            places = np.stack([axis[i] for axis, i in zip(axes, index, strict=True)], 1)
            vectors = unit_vectors(places) if mesh.on_sphere else places
            weights = np.einsum("pi,pij->pj", vectors - origins[owner], inverses[owner])
            if not mesh.on_sphere:
                weights = np.column_stack([1 - weights.sum(1), weights])
            inside = np.flatnonzero(weights.min(1) >= -_SLACK)
            flat = np.ravel_multi_index([i[inside] for i in index], shape, "wrap")
            flat, once = np.unique(flat, return_index=True)
            new = inside[once][~taken[flat]]
            weights = np.where(weights[new] < _SLACK / 10, 0, weights[new])
            weights /= weights.sum(1, keepdims=True)
            found.append(Located(flat[~taken[flat]], start + used[owner[new]], weights))
            taken[flat] = True
    return Located(*map(np.concatenate, zip(*found, strict=True)))


def _boxes(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = corners.min(1), corners.max(1)
    return low - _SLACK * (high - low), high + _SLACK * (high - low)


def _caps(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latitudes and longitudes around each triangle. Near a pole, that is every longitude."""
    middles = in_degrees(corners.sum(1))
    chords = np.linalg.norm(corners - unit_vectors(middles)[:, None], axis=2).max(1)
    radii = 2.001 * np.arcsin(chords / 2)
    sines = np.sin(radii) / np.cos(np.radians(middles[:, 0]))
    widths = np.where(sines < 1, np.arcsin(sines.clip(max=1)), np.pi)
    reach = np.degrees(np.column_stack([radii, widths]))
    return middles - reach, middles + reach


def _candidates(
    first: np.ndarray, sides: np.ndarray
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """In batches: the number of a box, and the index of one point in it along each axis."""
    counts = sides.prod(1)
    ends = np.cumsum(counts)
    for start in range(0, total := int(counts.sum()), _POINTS_AT_ONCE):
        numbers = np.arange(start, min(start + _POINTS_AT_ONCE, total))
        owner = np.searchsorted(ends, numbers, "right")
        rest, index = numbers - (ends - counts)[owner], []
        for axis in range(sides.shape[1]):
            rest, along = np.divmod(rest, sides[owner, axis])
            index.append(first[owner, axis] + along)
        yield owner, index
