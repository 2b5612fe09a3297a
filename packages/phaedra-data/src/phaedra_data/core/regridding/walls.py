"""The walls of a mesh, and the grid points that a thin body hides from a node."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from phaedra_data.core.regridding.mesh import NODE, Mesh

# The facets near a point that a line from it is tested against.
_NEAREST, _SLACK = 12, 1e-5


@lru_cache(maxsize=1)
def boundary_of(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Returns the outer facets, and which of them are no side of the box around the mesh.

    A facet is a row of its nodes, followed by the remaining node of its simplex.
    """
    vectors, size = mesh.vectors(NODE), mesh.rank + 1
    # Nodes at one place count as one, and the sum of its nodes' random labels stands for a facet.
    places = np.unique(vectors + 0.0, axis=0, return_inverse=True)[1].ravel()
    labels = np.random.default_rng(0).integers(2**60, size=len(vectors))[places][mesh.simplices]
    keys = (labels.sum(1, keepdims=True) - labels).ravel()
    order = np.argsort(keys)
    differs = np.r_[True, np.diff(keys[order]) != 0, True]
    simplex, last = np.divmod(order[differs[1:] & differs[:-1]], size)
    facets = mesh.simplices[simplex[:, None], (last[:, None] + 1 + np.arange(size)) % size]
    corners, slack = vectors[facets[:, :-1]], 1e-6 * np.ptp(vectors, axis=0)
    ends = (abs(corners - end) <= slack for end in (vectors.min(0), vectors.max(0)))
    inner = ~np.any([on_end.all(1).any(1) for on_end in ends], 0)
    real = np.ones(len(facets), bool)
    if inner.any():
        real[inner] = ~_between_cells(mesh, places, facets[inner, :-1])
    if (inner & real).any() and not mesh.on_sphere:
        real[inner & real] = ~_on_another(corners[inner & real])
    return facets[real], inner[real]


def _between_cells(mesh: Mesh, places: np.ndarray, facets: np.ndarray) -> np.ndarray:
    """Two cells may split the face that they share along different diagonals."""

    def members(nodes: np.ndarray, offsets: np.ndarray) -> csr_array:
        entries = np.ones(len(nodes), np.int8), places[nodes], offsets.copy()
        table = csr_array(entries, (len(offsets) - 1, len(places)))
        table.sum_duplicates()
        return table.sign()

    filled = np.unique(mesh.parents)
    cells = members(mesh.connectivity, mesh.offsets)[filled]
    shared = members(facets.ravel(), np.arange(0, facets.size + 1, mesh.rank)) @ cells.T
    return np.asarray((shared >= mesh.rank).sum(1) > 1)


def _on_another(corners: np.ndarray) -> np.ndarray:
    """Beside a hanging node, a large cell's face lies on those of several small ones."""
    from scipy.spatial import KDTree

    middles, edges = corners.mean(1), corners[:, 1:] - corners[:, :1]
    normals = _normals(edges) * np.linalg.norm(edges[:, 0], axis=1, keepdims=True)
    frames, found = _frames(edges, normals), np.zeros(len(corners), bool)
    for others in KDTree(middles).query(middles, min(_NEAREST, len(corners) + 1))[1].T[1:]:
        ours = np.flatnonzero(others < len(corners))
        local = np.einsum(
            "pi,pij->pj", middles[ours] - corners[others[ours], 0], frames[others[ours]]
        )
        found[ours] |= (abs(local[:, -1]) < 1e-4) & _within(local[:, :-1], 1e-4)
    return found


def _normals(edges: np.ndarray) -> np.ndarray:
    return np.linalg.svd(edges)[2][:, -1]


def _frames(edges: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Each turns a step from its facet's first corner into shares of the edges, and a height."""
    return np.linalg.pinv(np.concatenate([edges, normals[:, None]], 1))


def _within(shares: np.ndarray, slack: float) -> np.ndarray:
    return (shares.min(-1) >= -slack) & (shares.sum(-1) <= 1 + slack)


class ThinWalls:
    """The walls of bodies that are too thin to leave a hole between the points on their two sides.

    Places are in grid cells. `walls` holds each facet's corners and then a point inside the mesh.
    """

    def __init__(self, walls: np.ndarray, covered: np.ndarray) -> None:
        from scipy.spatial import KDTree

        # A facet that spans half the globe's grid lies across its seam.
        walls = walls[(np.ptp(walls, axis=1) < np.array(covered.shape) / 2).all(1)]
        middles, edges = walls[:, :-1].mean(1), walls[:, 1:-1] - walls[:, :1]
        normals = _normals(edges)
        normals *= np.where(((middles - walls[:, -1]) * normals).sum(1) < 0, -1, 1)[:, None]
        beyond = np.rint([middles + cells * normals for cells in (1, 2)]).astype(int)
        beyond = beyond.clip(0, np.array(covered.shape) - 1)
        thin = covered[*np.moveaxis(beyond, 2, 0)].any(0)
        self.origins, self.tree = walls[thin, 0], KDTree(middles[thin])
        self.frames = _frames(edges[thin], normals[thin])
        self.reach = 3 + np.linalg.norm(edges[thin], axis=2).max(initial=0)

    def hide(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """True where the line from a start [P, rank] to one of its ends [P, K, rank] leaves."""
        hidden = np.zeros(ends.shape[:2], bool)
        found = self.tree.query(starts, _NEAREST, distance_upper_bound=self.reach)[1]
        for facets in found.T:
            near = np.flatnonzero(facets < self.tree.n)
            origins, frames = self.origins[facets[near], None], self.frames[facets[near]]
            start, end = ((x[near] - origins) @ frames for x in (starts[:, None], ends))
            leaves = (start[..., -1] <= _SLACK) & (end[..., -1] > _SLACK)
            share = start[..., -1:] / np.where(leaves[..., None], (start - end)[..., -1:], 1)
            crossing = (start + share * (end - start))[..., :-1]
            hidden[near] |= leaves & _within(crossing, _SLACK)
        return hidden
