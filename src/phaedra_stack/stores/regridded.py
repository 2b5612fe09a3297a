"""What `encode` says of a source that is regridded, and what it refuses."""

import sys
import warnings

from phaedra_data import DataWarning, Source
from phaedra_data.core.limits import MAX_CHOSEN_POINTS
from phaedra_data.core.progress import is_first_process
from phaedra_data.ingest.regrid.loss import LARGE_LOSS, regridding_loss
from phaedra_data.ingest.regrid.plan import regridding_remark
from phaedra_stack.errors import UsageError


def checked_loss(source: Source, max_error: object) -> dict[str, float]:
    """Returns what the regridding loses of each channel, in percent of its deviation."""
    description = source.description
    if (regridding := description.regridding) is None:
        return {}
    kind = "mesh" if regridding.meshes else "stretched grid"
    if max_error is not None and regridding.returns:
        other = "" if regridding.meshes else ", or keep the grid with $regrid"
        raise UsageError(
            f"$max_error would hold on the even grid, and not at the points of the {kind}. Leave "
            f"it out{other}.",
            max_error=...,
            regrid="none",
        )
    loss = regridding_loss(source)
    name = max(loss, key=loss.__getitem__, default="")
    if regridding.too_graded:
        raise UsageError(
            f"The {kind} is too graded: no even grid of up to {MAX_CHOSEN_POINTS:,} points "
            f"resolves its finest cells, and regridding would lose over {LARGE_LOSS:g}% of the "
            f"deviation of {name}. Read the part that matters with $select, or accept the loss by "
            "choosing a grid with $regrid.",
            select={description.grid.dims[-1]: "FIRST:LAST"},
            regrid=max(description.grid.size),
        )
    if is_first_process():
        print(regridding_remark(description), file=sys.stderr)
    if regridding.returns and loss.get(name, 0) > LARGE_LOSS:
        message = (
            f"Regridding the {kind} loses much of {name}: {loss[name]:.0f}% of its standard "
            "deviation. A finer grid loses less, such as $regrid."
        )
        warnings.warn(DataWarning(message, regrid=2 * max(description.grid.size)), stacklevel=3)
    return loss
