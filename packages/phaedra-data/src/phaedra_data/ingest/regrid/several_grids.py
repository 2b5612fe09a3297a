"""A file whose variables lie on several grids, such as a coarse one and a fine one."""

from dataclasses import replace

from phaedra_data.core.axes import spatial_dims
from phaedra_data.ingest.axes.roles import axis_roles
from phaedra_data.ingest.axes.staggered import on_cell_centres
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.options import ReadOptions


def for_each_grid(contents: Contents, options: ReadOptions) -> list[Contents]:
    """The contents once for each grid, the largest first, without the variables of the others."""
    contents = on_cell_centres(contents, options)
    dataset, roles = contents.dataset, axis_roles(contents.dataset, options)
    grids = {
        name: frozenset(space)
        for name, array in dataset.data_vars.variables.items()
        if (space := spatial_dims(tuple(map(str, array.dims)), roles, options.rank))
        # The bounds of an axis would pass for a plane.
        if all(dim in dataset.coords or roles[dim] for dim in space)
    }
    kinds = sorted(
        set(grids.values()), key=lambda g: (-sum(dataset.sizes[d] for d in g), sorted(g))
    )
    others = ([name for name, grid in grids.items() if grid != kind] for kind in kinds)
    return [replace(contents, dataset=dataset.drop_vars(names)) for names in others] or [contents]
