"""How VTK and XDMF name the kinds of cells, and a mesh as VTK's own object."""

from typing import Any, NamedTuple

import numpy as np

TRIANGLE, POLYGON, QUAD, TETRAHEDRON, HEXAHEDRON, CONVEX, POLYHEDRON = 5, 7, 9, 10, 12, 41, 42


class CellType(NamedTuple):
    """The two formats' numbers for it, and its nodes. With 0, each cell says how many it has."""

    vtk: int
    xdmf: int
    nodes: int


# By XDMF's names, in lower case and without underscores.
CELL_TYPES = {
    "polyvertex": CellType(1, 1, 0),
    "polyline": CellType(3, 2, 0),
    "polygon": CellType(POLYGON, 3, 0),
    "triangle": CellType(TRIANGLE, 4, 3),
    "quadrilateral": CellType(QUAD, 5, 4),
    "tetrahedron": CellType(TETRAHEDRON, 6, 4),
    "pyramid": CellType(14, 7, 5),
    "wedge": CellType(13, 8, 6),
    "hexahedron": CellType(HEXAHEDRON, 9, 8),
    "edge3": CellType(21, 34, 3),
    **dict.fromkeys(("quadrilateral9", "quad9"), CellType(28, 35, 9)),
    **dict.fromkeys(("triangle6", "tri6"), CellType(22, 36, 6)),
    **dict.fromkeys(("quadrilateral8", "quad8"), CellType(23, 37, 8)),
    **dict.fromkeys(("tetrahedron10", "tet10"), CellType(24, 38, 10)),
    **dict.fromkeys(("hexahedron20", "hex20"), CellType(25, 48, 20)),
    **dict.fromkeys(("hexahedron27", "hex27"), CellType(29, 50, 27)),
}


def as_vtk(
    nodes: np.ndarray, types: np.ndarray, offsets: np.ndarray, connectivity: np.ndarray
) -> Any:
    """A polyhedron's faces are not kept, so it becomes the hull of its nodes."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkUnstructuredGrid

    grid, points, cells = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(nodes, deep=True))
    cells.SetData(*(numpy_to_vtkIdTypeArray(a.astype("i8"), True) for a in (offsets, connectivity)))
    grid.SetPoints(points)
    types = np.where(types == POLYHEDRON, CONVEX, types).astype(np.uint8)
    grid.SetCells(numpy_to_vtk(types, deep=True), cells)
    return grid
