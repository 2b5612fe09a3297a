"""The distance to the nearest wall, which tells a model the shape of a body."""

from functools import partial
from itertools import combinations, product

import numpy as np
import xarray as xr

from phaedra_data.core.regridding.mesh import NODE, Mesh
from phaedra_data.ingest.formats.tree import derived_variable

WALL_DISTANCE = "wall_distance"
_ATTRIBUTES = {"long_name": "distance to the nearest wall of the mesh", "valid_min": 0.0}
# Each wall's facet is divided into so many parts along an edge.
_PARTS = {2: 16, 3: 4}


def wall_distance(mesh: Mesh) -> xr.Variable:
    sizes = {mesh.dims[NODE]: len(mesh.nodes)}
    return derived_variable(partial(_distances, mesh), sizes, np.float32, _ATTRIBUTES)


def _distances(mesh: Mesh, key: dict[str, slice]) -> np.ndarray:
    """The sides of the box around the mesh count as walls only if it has no others."""
    from scipy.spatial import KDTree

    vectors = mesh.vectors(NODE)
    nodes, merged = np.unique(vectors, axis=0, return_inverse=True)
    sides = list(combinations(range(mesh.rank + 1), mesh.rank))
    facets = np.sort(merged.ravel()[mesh.simplices], 1)[:, sides].reshape(-1, mesh.rank)
    facets, counts = np.unique(facets, axis=0, return_counts=True)
    walls, slack = nodes[facets[counts == 1]], 1e-6 * np.ptp(nodes, axis=0)
    ends = (abs(walls - end) <= slack for end in (nodes.min(0), nodes.max(0)))
    inner = ~np.any([on_end.all(1).any(1) for on_end in ends], 0)
    parts = _PARTS[mesh.rank]
    shares = [s for s in product(range(parts + 1), repeat=mesh.rank) if sum(s) == parts]
    samples = np.array(shares) / parts @ (walls[inner] if inner.any() else walls)
    if not samples.size:
        return np.zeros(len(vectors))[key[mesh.dims[NODE]]]
    return KDTree(np.concatenate(samples)).query(vectors[key[mesh.dims[NODE]]])[0]
