"""An unstructured mesh: its nodes and cells as the file has them, and the simplices in them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.sparse import csr_array

from phaedra_data.core.errors import DataError
from phaedra_data.core.limits import MAX_MESH_POINTS
from phaedra_data.core.regridding.sparse import normalised

NODE, CELL = "node", "cell"
# The simplices that are looked at to learn a mesh's spacing.
_MEASURED = 2**16


def check_mesh_size(count: int) -> None:
    if count > MAX_MESH_POINTS:
        raise DataError(
            f"Its unstructured mesh has {count:,} nodes or cells, and the limit is "
            f"{MAX_MESH_POINTS:,}. Save a part of it, or resample it to a regular grid."
        )


def unit_vectors(places: np.ndarray) -> np.ndarray:
    """From degrees north and east, [..., 2], to points on the unit sphere, [..., 3]."""
    north, east = np.moveaxis(np.radians(places), -1, 0)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def in_degrees(vectors: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], -1))


@dataclass(frozen=True, eq=False)
class Mesh:
    """Cell `i` has VTK's type `types[i]` and the nodes `connectivity[offsets[i]:offsets[i + 1]]`.

    Attributes:
        nodes: [N, 3]. On the globe they are unit vectors.
        directions: Those that the mesh extends in, such as "xy". It is empty on the globe.
        simplices, parents: The triangles or tetrahedra that fill the cells, and each one's cell.
            A mesh that was loaded with a store has none.
        dims: The names of the axes along the nodes and along the cells.
        coordinates: What a NetCDF file says of the mesh, which is written beside its fields.
    """

    nodes: np.ndarray
    types: np.ndarray
    offsets: np.ndarray
    connectivity: np.ndarray
    directions: str
    simplices: np.ndarray = field(default_factory=lambda: np.empty((0, 3), int))
    parents: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    dims: Mapping[str, str] = field(default_factory=lambda: {NODE: NODE, CELL: CELL})
    coordinates: xr.Dataset | None = None

    def __str__(self) -> str:
        return f"a mesh of {len(self.nodes):,} nodes and {len(self.types):,} cells"

    @property
    def on_sphere(self) -> bool:
        return not self.directions

    @property
    def rank(self) -> int:
        return len(self.directions) or 2

    def count(self, location: str) -> int:
        return len(self.nodes if location == NODE else self.types)

    @property
    def incidence(self) -> csr_array:
        """[cells, nodes], with a one for each node of a cell."""
        entries = np.ones(len(self.connectivity), np.float32), self.connectivity, self.offsets
        return csr_array(entries, (len(self.types), len(self.nodes)), copy=True)

    def points(self, location: str) -> np.ndarray:
        """The nodes, or the middle of each cell's nodes, [N, 3]."""
        if location == NODE:
            return self.nodes
        middles = normalised(self.incidence.astype(float)) @ self.nodes
        return unit_vectors(in_degrees(middles)) if self.on_sphere else middles

    def vectors(self, location: str) -> np.ndarray:
        """The points without a direction in which the mesh is flat."""
        return self.points(location)[:, ["xyz".index(d) for d in self.directions or "xyz"]]

    def places(self, location: str) -> np.ndarray:
        """The points along the axes of a grid, [N, rank]: on the globe, degrees north and east."""
        return in_degrees(self.points(location)) if self.on_sphere else self.vectors(location)

    @cached_property
    def spacings(self) -> tuple[np.ndarray, float]:
        """The extent of the smaller cells along each axis, and the thickness of the thinnest."""
        some = np.random.default_rng(0).permutation(len(self.simplices))[:_MEASURED]
        corners = self.vectors(NODE)[self.simplices[some]]
        edges = corners[:, 1:] - corners[:, :1]
        sizes = np.sqrt(abs(np.linalg.det(edges @ edges.swapaxes(1, 2))))
        longest = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).max(1)
        thinnest = float(np.percentile(sizes / longest ** (self.rank - 1), 5))
        if self.on_sphere:
            return np.full(2, math.degrees(np.percentile(sizes, 25) ** 0.5)), math.degrees(thinnest)
        return np.percentile(np.ptp(corners, axis=1), 25, axis=0), thinnest
