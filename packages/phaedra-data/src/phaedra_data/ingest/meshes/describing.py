"""Describes the fields along a mesh's nodes and those along its cells, each as a list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from phaedra_data.core.description import Description
from phaedra_data.core.errors import Remark
from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.names import find
from phaedra_data.core.regridding.mesh import CELL, NODE
from phaedra_data.ingest.axes.roles import axis_roles
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.describe.one_file import describe
from phaedra_data.ingest.describe.timing import stated_time, with_time_coordinates
from phaedra_data.ingest.meshes.walls import WALL_DISTANCE, wall_distance
from phaedra_data.ingest.options import ReadOptions

# While a list is described, its axis has a name that stands for space.
_ALONG = "xi_node"
_ELSEWHERE = Remark("it lies neither on the nodes nor on the cells of the mesh")
_AS_SAMPLES = Remark("The files have different meshes and no times, so each is a run of its own.")
_WITH_WALLS = Remark(
    f"Each run has its own mesh, so {WALL_DISTANCE} is added. A map that is given it learns from "
    "the shapes."
)


def as_a_study(
    files: Sequence[Contents], options: ReadOptions, like: Description | None
) -> tuple[list[Contents], ReadOptions]:
    """Steady runs with their own meshes are samples, and get the distance to their walls."""
    folders = defaultdict(list)
    for contents in files:
        folders[contents.folder].append(contents)
    apart = set()
    for folder, members in folders.items():
        times = {str((stated_time(c.dataset) or "--")[1]) for c in members}
        apart |= {folder} if len({c.mesh for c in members}) > 1 and len(times) == 1 else set()
    files = [
        replace(c, whole_runs=True).noted(_AS_SAMPLES) if c.folder in apart and _steady(c) else c
        for c in files
    ]
    alone = all(c.whole_runs or len(folders[c.folder]) == 1 for c in files)
    shapes = len({c.mesh for c in files}) > 1 and all(map(_steady, files))
    shapes &= alone or options.join == "samples"
    asked = find(WALL_DISTANCE, [*options.variables, *(like.variables if like else ())])
    if not files or not (asked or shapes) or any(WALL_DISTANCE in c.dataset for c in files):
        return files, options
    if options.variables:
        options = replace(options, variables=[*options.variables, WALL_DISTANCE])
    files = [c if asked else c.noted(_WITH_WALLS) for c in files]
    added = ({WALL_DISTANCE: wall_distance(c.mesh)} if c.mesh else {} for c in files)
    pairs = zip(files, added, strict=True)
    return [replace(c, dataset=c.dataset.assign(more)) for c, more in pairs], options


def _steady(contents: Contents) -> bool:
    sizes = contents.dataset.sizes
    return all(size == 1 for dim, size in sizes.items() if "time" in str(dim).lower())


def describe_lists(
    contents: Contents, options: ReadOptions
) -> Iterator[tuple[Contents, Description | None]]:
    assert contents.mesh is not None
    mesh, dataset = contents.mesh, contents.dataset
    dims = [mesh.dims[location] for location in (CELL, NODE)]
    own_arrays = () if mesh.coordinates is None else mesh.coordinates.variables
    dataset = dataset.drop_vars([*own_arrays, *dims], errors="ignore")
    listed = {n for n, array in dataset.data_vars.items() if set(array.dims) & set(dims)}
    others = (
        str(n) for n, array in dataset.data_vars.items() if array.ndim > 1 and n not in listed
    )
    contents = contents.skipping(dict.fromkeys(others, _ELSEWHERE))
    yield contents, None
    as_lines = replace(options, rank=1, dims=(), regrid=None)
    for dim, other in (dims, dims[::-1]):
        own = dataset.drop_dims(other, errors="ignore")
        used = {d for array in own.data_vars.values() if dim in array.dims for d in array.dims}
        if not used:
            continue
        own = own.drop_vars([name for name, array in own.coords.items() if dim in array.dims])
        own = own.drop_dims(set(own.sizes) - used).rename_dims({dim: _ALONG})
        own = with_time_coordinates(own, axis_roles(own, as_lines), 1)
        line, found = describe(replace(contents, dataset=own), as_lines)
        if found:
            variables = {
                name: replace(v, dims=tuple(dim if d == _ALONG else d for d in v.dims))
                for name, v in found.variables.items()
            }
            found = replace(
                found,
                variables=variables,
                grid=Grid((Axis(dim, found.grid.size[0]),)),
                coordinates=found.coordinates.drop_dims(_ALONG, errors="ignore"),
            )
        yield replace(line, dataset=line.dataset.rename_dims({_ALONG: dim})), found
