"""Settles each axis's boundary: by the option `periodic`, else by the file, else by the data."""

from dataclasses import replace

from phaedra_data.core.boundaries import Basis, wraps_around
from phaedra_data.core.description import Description
from phaedra_data.core.errors import Remark
from phaedra_data.core.grid import Grid
from phaedra_data.core.names import listing
from phaedra_data.ingest.describe.sample import Sample

_CHANNELS = 4


def with_boundaries(
    description: Description, stated: Grid, sample: Sample, by_option: bool
) -> Description:
    """`stated` is the grid as the files have it, before any option."""
    changing = [c.name for c in description.channels if not description.is_static(c)]
    names = changing or description.channel_names
    names = names[:: -(-len(names) // _CHANNELS)]
    axes, bases = [], dict[str, Basis]()
    for number, (axis, theirs) in enumerate(zip(description.grid.axes, stated.axes, strict=True)):
        declared = theirs.periodic or axis.name in description.boundaries
        fields = map(sample.fields, names)
        found = theirs.periodic if declared else wraps_around(fields, number - stated.rank)
        if by_option:
            bases[axis.name] = "option" if found in (None, axis.periodic) else "override"
        else:
            bases[axis.name] = "file" if declared else "unknown" if found is None else "data"
        axes.append(axis if by_option else replace(axis, periodic=bool(found)))
    return replace(description, grid=Grid(tuple(axes)), boundaries=bases)


def boundary_remarks(description: Description) -> list[Remark]:
    if not (found := description.found_periodic):
        return []
    message = (
        f"The values continue across the ends of {listing(found)}, so they are read as periodic "
        "there. If they are not, pass $periodic."
    )
    return [Remark(message, periodic="none")]
