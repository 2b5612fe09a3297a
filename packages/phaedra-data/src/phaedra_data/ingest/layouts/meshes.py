"""Unstructured meshes and point clouds, whose tables of nodes and cells would pass for planes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from phaedra_data.core.axes import HORIZONTAL, VERTICAL, role_of
from phaedra_data.core.errors import Remark
from phaedra_data.ingest.axes.unnamed import SMALLEST_GUESSED_SIDE
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.meshes.lists import listed_mesh
from phaedra_data.ingest.options import ReadOptions

# What marks each format: an array's path, "axis NAME", or an attribute as "NAME=VALUE".
_FORMATS = {
    "an Exodus": r"axis num_el_in_blk\d+|time_whole",
    "a VTKHDF": r"VTKHDF/(?:.*/)?Type=(?:UnstructuredGrid|PolyData|HyperTreeGrid)",
    "a CGNS": r".*/label=Elements_t|.*/ElementConnectivity/ data",
    "a MED": r"ENS_MAA/.*|INFOS_GENERALES/MAJ=.*",
    "a MOAB": r"tstt/nodes/coordinates",
    "a Fluent": r"meshes/(?:\d+/)?nodes/coords(?:/\d+)?|results/(?:\d+/)?phase-\d+/cells/.*",
    "a SCHISM": r"axis nSCHISM_hgrid_\w+",
    "an ADCIRC": r"model=ADCIRC|adcirc_mesh",
    "an FVCOM": r"axis nele|source=FVCOM.*",
    "an MPAS": r"axis nVertLevels|cellsOnCell|latCell|model_name=mpas",
    "an ICON": r"(?:uuidOfHGrid|number_of_grid_used)=.*|clon_(?:vertices|bnds)|vertex_of_cell",
    "a FESOM": r"axis (?:nod2d?|nodes_[23]d)",
    "an ESMF": r"elementConn",
    "a UGRID": r"cf_role=(?:mesh_topology|\w+_connectivity)|location=(?:node|edge|face)",
}
_PARTICLES = r"PartType\d/Coordinates|Step#\d+/x"
_NODES = re.compile(
    r"(?:.*[/_])?(?:points|nodes?|vertices|verts|geometry|coord(?:inate)?s?|pos(?:itions?)?|xyz?)",
    re.IGNORECASE,
)
_CELLS = re.compile(r"(?:.*[/_])?(?:cells|elem|faces|tri|topology|connect).*", re.IGNORECASE)
# From the two ends of an edge to the nodes of a quadratic hexahedron.
_CORNERS = range(2, 28)
_FEWEST_NODES, _ROWS_CHECKED = 8, 2**12
WITHOUT_ITS_MESH = "fields without their mesh"
_REMEDY = (
    "Give its grid file or its XDMF index with it, save it as .vtu, or interpolate it to a regular "
    "grid"
)


def mesh(contents: Contents, options: ReadOptions) -> Contents | None:
    """None if it is no mesh. A regular grid that was made from one may keep its marks."""
    dataset = contents.dataset
    for dims in {array.dims for array in dataset.data_vars.variables.values()}:
        if {"x", "y"} <= {role_of(dataset, dim) for dim in dims}:
            return None
    kind = _named_format(dataset)
    if options.rank > 1 and (listed := listed_mesh(dataset)):
        layout = (
            (kind or "a list of places").split(" ", 1)[1].replace("file of an unstructured ", "")
        )
        return replace(contents, mesh=listed, layout=layout)
    if kind is None and not options.dims:
        kind = _unnamed_format(dataset, options.rank)
    if kind is None:
        return None
    reason = Remark(f"it is {kind}, which is not read by itself. {_REMEDY}")
    largest = max(dataset.variables, key=lambda name: dataset.variables[name].size, default="mesh")
    return replace(contents, layout=WITHOUT_ITS_MESH).skipping({str(largest): reason})


def with_lent_meshes(files: Sequence[Contents], options: ReadOptions) -> list[Contents]:
    """ICON and MPAS keep the mesh in a file of its own, whose fields are read if asked for."""
    lenders, found, used = [contents for contents in files if contents.mesh], [], set()
    for contents in (contents for contents in files if not contents.mesh):
        for lender in lenders:
            if renames := _counterparts(contents.dataset, lender):
                dataset, mesh = contents.dataset.rename_dims(_changed(renames)), lender.mesh
                contents = replace(contents, dataset=dataset, mesh=mesh, layout=lender.layout)
                contents = replace(contents, skipped={})
                used.add(lender.origin)
                break
        found.append(contents)
    kept = (c for c in lenders if c.origin not in used or options.variables)
    return [*found, *kept]


def _counterparts(dataset: xr.Dataset, lender: Contents) -> dict[str, str]:
    """The mesh's axis for each of the dataset's that is as long."""
    mesh = lender.mesh
    if mesh is None or mesh.coordinates is None:
        return {}
    sizes = {
        mesh.count(place): dim for place, dim in mesh.dims.items() if dim in lender.dataset.dims
    }
    lists = {str(dim): size for dim, size in dataset.sizes.items() if dim not in dataset.coords}
    return {dim: sizes[size] for dim, size in lists.items() if size in sizes}


def _changed(renames: dict[str, str]) -> dict[str, str]:
    return {old: new for old, new in renames.items() if old != new}


def _named_format(dataset: xr.Dataset) -> str | None:
    marks = {*map(str, dataset.variables), *(f"axis {dim}" for dim in dataset.sizes)}
    marks |= {f"{key}={value!s}" for key, value in dataset.attrs.items() if np.isscalar(value)}
    for attrs in (array.attrs for array in dataset.variables.values()):
        # Staggered grids say where a field lies too, but name no mesh.
        keys = ("cf_role", "location") if "mesh" in attrs else ("cf_role",)
        marks |= {f"{key}={attrs[key]}" for key in keys if key in attrs}
    for name, pattern in _FORMATS.items():
        if any(map(re.compile(pattern).fullmatch, marks)):
            return f"{name} file of an unstructured mesh"
    return "a point cloud of particles" if any(re.fullmatch(_PARTICLES, m) for m in marks) else None


def _unnamed_format(dataset: xr.Dataset, rank: int) -> str | None:
    """By a table of the nodes' places and one of the cells' nodes, as behind an XDMF index."""
    arrays = {str(n): v for n, v in dataset.variables.items() if v.dtype.kind in "iuf" and v.ndim}
    # What runs along an axis of space is a field or its coordinate, however narrow.
    space = {dim for dim in dataset.sizes if role_of(dataset, dim) in HORIZONTAL}
    wide = [array.shape for array in arrays.values() if _is_wide(array.shape)]
    arrays = {name: array for name, array in arrays.items() if not space & set(array.dims)}
    if any(_CELLS.fullmatch(name) for name, v in arrays.items() if v.dtype.kind != "f"):
        # Training sets keep a mesh for each sample or frame.
        arrays = {name: v[0] if v.ndim == 3 and v.size else v for name, v in arrays.items()}
    # The values along an axis label it, and a table between two such axes is a field.
    labelled = {dim for dim in dataset.coords if role_of(dataset, dim) in (*HORIZONTAL, *VERTICAL)}
    arrays = {
        n: v for n, v in arrays.items() if n not in dataset.dims and not labelled >= {*v.dims}
    }
    floats = {name: v for name, v in arrays.items() if v.dtype.kind == "f"}
    tables = {n: v for n, v in floats.items() if v.ndim == 2 and min(v.shape) in (2, 3)}
    columns = (array for array in floats.values() if array.size in array.shape)
    counts = {n for v in (*tables.values(), *columns) if (n := max(v.shape)) >= _FEWEST_NODES}
    for table in arrays.values():
        for count in _indexed_counts(table, counts):
            if not wide or any(_is_listed(s, n) for s in wide for n in (count, max(table.shape))):
                return "an unstructured mesh, with a table of its cells' nodes (connectivity)"
    for name, table in tables.items() if rank > 1 else ():
        count = max(table.shape)
        if _NODES.fullmatch(name) and count in counts and all(_is_listed(s, count) for s in wide):
            return "an unstructured mesh or a point cloud, with a table of its points"
    return None


def _is_wide(shape: tuple[int, ...]) -> bool:
    return sum(side >= SMALLEST_GUESSED_SIDE for side in shape) > 1


def _is_listed(shape: tuple[int, ...], count: int) -> bool:
    """Whether an array has values at `count` points, and is no stack of so many planes."""
    return shape.count(count) == 1 and not (shape[0] == count and _is_wide(shape[1:]))


def _indexed_counts(table: xr.Variable, counts: set[int]) -> list[int]:
    """Those `counts` of nodes that each row may list some of. MATLAB keeps numbers as floats."""
    is_table = table.ndim == 2 and min(table.shape) in _CORNERS
    if not counts or not is_table or max(table.shape) < _FEWEST_NODES:
        return []
    cells = table.dims[np.argmax(table.shape)]
    some = table.isel({cells: slice(None, None, 1 + max(table.shape) // _ROWS_CHECKED)})
    rows = np.moveaxis(some.values, table.get_axis_num(cells), 0)
    numbers = rows[~np.isnan(rows)]
    distinct = (np.diff(np.sort(rows[:, :3]), axis=1) != 0).all()
    distinct &= len(np.unique(rows[:, :3], axis=0)) > len(rows) / 2
    if not distinct or not numbers.size or (numbers % 1).any() or numbers.min() < -1:
        return []
    different = len(np.unique(numbers))
    return [n for n in counts if n / 2 < numbers.max() <= n and min(n, len(rows)) / 2 < different]
