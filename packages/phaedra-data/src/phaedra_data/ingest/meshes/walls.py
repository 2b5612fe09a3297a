"""The distance to the nearest wall, which tells a model the shape of a body."""

from functools import partial
from itertools import product

import numpy as np
import xarray as xr

from phaedra_data.core.regridding.mesh import NODE, Mesh
from phaedra_data.core.regridding.walls import boundary_of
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

    vectors, (facets, inner) = mesh.vectors(NODE), boundary_of(mesh)
    walls = vectors[facets[:, :-1]]
    parts = _PARTS[mesh.rank]
    shares = [s for s in product(range(parts + 1), repeat=mesh.rank) if sum(s) == parts]
    samples = np.array(shares) / parts @ (walls[inner] if inner.any() else walls)
    if not samples.size:
        return np.zeros(len(vectors))[key[mesh.dims[NODE]]]
    return KDTree(np.concatenate(samples)).query(vectors[key[mesh.dims[NODE]]])[0]
