"""Makes a `Mesh` of a file's tables. Files with the same tables share one."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.core.regridding.cell_types import POLYGON, QUAD, TETRAHEDRON, TRIANGLE, as_vtk
from phaedra_data.core.regridding.mesh import NODE, Mesh
from phaedra_data.ingest.formats.tree import optional_module

# A mesh is flat along an axis if it extends less than this share of its length.
_FLAT = 1e-6
_AT_ONCE = 2**18
# A triangle spans a gap if its circumcircle is wider than this many spacings of the points.
_WIDEST_CIRCLE, _NEIGHBOURS = 1.25, 6
_known: WeakValueDictionary[str, Mesh] = WeakValueDictionary()


def digest_of(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def shared(digest: str, build: Callable[[], Mesh]) -> Mesh:
    if (mesh := _known.get(digest)) is None:
        mesh = _known[digest] = _without_slivers(build())
    return mesh


def of_cells(
    nodes: np.ndarray,
    types: np.ndarray,
    offsets: np.ndarray,
    connectivity: np.ndarray,
    grid: Any = None,
) -> Mesh:
    """From VTK's tables. `grid` is VTK's own object, which knows the faces of polyhedra too."""
    if offsets[-1] != len(connectivity) or not 0 <= connectivity.min() <= connectivity.max() < len(
        nodes
    ):
        raise DataError(
            "The cells of its unstructured mesh name nodes that it lacks. Write it again."
        )
    mesh = Mesh(nodes, types, offsets, connectivity, "xyz")
    parents = np.arange(len(types), dtype=np.int32)
    if (types > TRIANGLE).any() and (types != TETRAHEDRON).any():
        splitter = optional_module("vtkmodules.vtkFiltersGeneral", "vtk").vtkDataSetTriangleFilter()
        from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

        grid = grid or as_vtk(nodes, types, offsets, connectivity)
        bare = grid.NewInstance()
        bare.CopyStructure(grid)
        bare.GetCellData().SetScalars(numpy_to_vtk(parents, deep=True))
        splitter.SetInputData(bare)
        splitter.Update()
        if splitter.GetOutput().GetNumberOfPoints() != grid.GetNumberOfPoints():
            raise DataError("Its cells cannot be split. Tetrahedralize the mesh in ParaView.")
        types, offsets, connectivity = cells_of(splitter.GetOutput())
        parents = np.array(vtk_to_numpy(splitter.GetOutput().GetCellData().GetScalars()))
    # Only the cells of the highest dimension have simplices. The others lie on boundaries.
    corners = 4 if (types == TETRAHEDRON).any() else 3
    kept = types == (TETRAHEDRON if corners == 4 else TRIANGLE)
    simplices = connectivity[offsets[:-1][kept, None] + np.arange(corners, dtype=np.int32)]
    return in_space(replace(mesh, simplices=simplices % len(nodes), parents=parents[kept]))


def cells_of(grid: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkVersion

    newer = (vtkVersion.GetVTKMajorVersion(), vtkVersion.GetVTKMinorVersion()) >= (9, 6)
    cells, types = grid.GetCells(), grid.GetCellTypes() if newer else grid.GetCellTypesArray()
    offsets, connectivity = cells.GetOffsetsArray(), cells.GetConnectivityArray()
    tables = (vtk_to_numpy(array).astype(np.int32) for array in (offsets, connectivity))
    return np.array(vtk_to_numpy(types), np.uint8), next(tables), next(tables)


def in_space(mesh: Mesh) -> Mesh:
    """Finds the directions. A mesh that is one cell thick, as OpenFOAM's planes are, is a plane."""
    nodes, simplices, parents = mesh.nodes, mesh.simplices, mesh.parents
    if not np.isfinite(nodes).all() or not len(simplices):
        fault = "nodes without a place" if len(simplices) else "no triangles, polygons or solids"
        raise DataError(
            f"It is an unstructured mesh or a point cloud with {fault}. Save it with its cells, or "
            "interpolate it to a regular grid."
        )
    low, sides = nodes.min(0), np.ptp(nodes, axis=0)
    flat = sides <= _FLAT * sides.max()
    if simplices.shape[1] == 4:
        shares = (nodes - low) / np.where(flat, 1, sides)
        layers = np.flatnonzero((np.minimum(shares, 1 - shares) < _FLAT).all(0))
        if len(layers) == 1:
            lower = (shares[:, layers[0]] < 0.5)[simplices]
            based, flat[layers[0]] = lower.sum(1) == 3, True
            simplices, parents = simplices[based][lower[based]].reshape(-1, 3), parents[based]
    if (~flat).sum() != simplices.shape[1] - 1:
        raise DataError(
            "It is an unstructured mesh of a surface that is curved, or not along two of the axes. "
            "Give the volume around it, or a plane cut along two axes."
        )
    directions = "".join(d for d, is_flat in zip("xyz", flat, strict=True) if not is_flat)
    return replace(mesh, directions=directions, simplices=simplices, parents=parents)


def _without_slivers(mesh: Mesh) -> Mesh:
    """A simplex without a volume holds no point, and has no inverse."""
    vectors, kept = mesh.vectors(NODE), [np.empty(0, bool)]
    for start in range(0, len(mesh.simplices), _AT_ONCE):
        corners = vectors[mesh.simplices[start : start + _AT_ONCE]]
        edges = corners[:, 1:] - corners[:, :1]
        volumes = abs(np.linalg.det(corners if mesh.on_sphere else edges))
        kept.append(volumes > 1e-10 * np.linalg.norm(edges, axis=2).prod(1))
    if not (whole := np.concatenate(kept)).any():
        raise DataError(
            "Its unstructured mesh has no cell with an area or a volume. Check its coordinates, or "
            "interpolate it to a regular grid."
        )
    simplices, parents = (a[whole].astype(np.int32) for a in (mesh.simplices, mesh.parents))
    return replace(mesh, simplices=simplices, parents=parents)


def of_polygons(nodes: np.ndarray, table: np.ndarray) -> Mesh:
    """`table` lists the nodes of each convex cell, and is padded with -1 or with repeats."""
    used = (table >= 0) & (np.diff(table, axis=1, prepend=-1) != 0)
    used[:, 1:] &= table[:, 1:] != table[:, :1]
    table = np.take_along_axis(table, np.argsort(~used, axis=1, kind="stable"), 1)
    counts = used.sum(1)
    parents, third = np.nonzero(np.arange(2, table.shape[1]) < counts[:, None])
    simplices = np.column_stack([table[parents, i] for i in (0, third + 1, third + 2)])
    types = np.select([counts == 3, counts == 4], [TRIANGLE, QUAD], POLYGON).astype(np.uint8)
    connectivity = table[np.arange(table.shape[1]) < counts[:, None]]
    return Mesh(nodes, types, np.r_[0, np.cumsum(counts)], connectivity, "", simplices, parents)


def triangulated(vectors: np.ndarray) -> Mesh:
    """The Delaunay triangles of points on the globe, but none across a gap, such as land."""
    from scipy.spatial import ConvexHull, KDTree, QhullError

    no_area = DataError(
        "It is an unstructured list of points that span no area, such as a track. Interpolate it "
        "to a regular grid."
    )
    try:
        hull = ConvexHull(vectors)
    except (QhullError, ValueError):
        raise no_area from None
    spacings = KDTree(vectors).query(vectors, [min(_NEIGHBOURS + 1, len(vectors))])[0][:, 0]
    widest = _WIDEST_CIRCLE * np.maximum(spacings[hull.simplices].min(1), np.median(spacings))
    radii = np.arccos((-hull.equations[:, 3]).clip(-1, 1))
    if (radii <= widest).sum() < len(vectors) / 2:
        raise no_area
    return of_polygons(vectors, hull.simplices[radii <= widest])
