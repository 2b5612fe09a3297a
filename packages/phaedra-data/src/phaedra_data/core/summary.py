"""A description in a few lines, as a notebook shows it."""

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.names import listing


def summary_rows(description: Description) -> dict[str, str]:
    """A text for each label, which is empty where there is nothing to say."""
    shortest, longest = min(description.lengths), max(description.lengths)
    frames = f"{shortest} to {longest}" if shortest < longest else str(longest)
    units = ((name, description.units(name)) for name in description.channel_names)
    ranges = (f"{n} ({min(v):g} to {max(v):g})" for n, v in description.parameters.items())
    return {
        "from": listing(dict.fromkeys(description.origins), 3),
        "trajectories": str(len(description.lengths)),
        "frames": frames + _time_span(description) if description.time_dim else "steady",
        "channels": listing(f"{name} [{unit}]" if unit else name for name, unit in units),
        "grid": str(description.grid),
        "regridded": f"from {description.regridding}" if description.regridding else "",
        "periodic": listing(axis.name for axis in description.grid.axes if axis.periodic),
        "mask": listing((mask.name for mask in description.masks), 3),
        "parameters": listing(ranges),
    }


def _time_span(description: Description) -> str:
    if (coordinate := description.time_coordinate) is None:
        return ""
    ends = np.array([coordinate.values.min(), coordinate.values.max()])
    if ends.dtype.kind in "Mm":
        ends = ends.astype(f"{ends.dtype.kind}8[s]")
    first, last = (f"{end:g}" if ends.dtype.kind in "iuf" else end for end in ends)
    return f", from {first} to {last} {coordinate.attrs.get('units', '')}".rstrip()
