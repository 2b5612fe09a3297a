"""Forcing series: variables along time alone, such as a CO2 concentration or an inflow's speed."""

import numpy as np
import xarray as xr

from phaedra_data.core.calendar_fields import PERIOD, REFERENCE_TIME
from phaedra_data.core.description import FRAME_SPLITS, OWN_TIMES, Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find, listing
from phaedra_data.core.units import unit_conversion


def forcing_names(description: Description) -> list[str]:
    """Each has a number for every frame, and may differ between the trajectories."""
    time, others = description.time_dim, (OWN_TIMES, FRAME_SPLITS, PERIOD, REFERENCE_TIME)
    return [
        str(name)
        for name, array in description.coordinates.variables.items()
        if time in array.dims
        and set(array.dims) <= {time, *description.samples}
        and array.dtype.kind in "biuf"
        and name not in (time, *others)
    ]


def forcing_values(description: Description, name: str, like: Description) -> np.ndarray:
    """[trajectories, frames], in the units that the series has in `like`."""
    if (own := find(name, forcing_names(description))) is None:
        raise DataError(
            f"The model needs the forcing {name}, a variable along {description.time_dim} alone. "
            f"The input has: {listing(forcing_names(description)) or 'none'}. Add it, with values "
            "up to the forecast's end."
        )
    array: xr.Variable = description.coordinates.variables[own]
    given, units = (x.attrs.get("units", "") for x in (array, like.coordinates.variables[name]))
    if (conversion := unit_conversion(given, units)) is None:
        raise DataError(
            f"{own} has the units {given}, which do not convert to the training data's, {units}. "
            "Give it in those units or, if the attribute is wrong, correct it."
        )
    time = str(description.time_dim)
    sizes = {**description.samples, time: array.sizes[time]}
    values = array.set_dims(sizes).values.astype(float)
    return conversion.apply(values).reshape(-1, values.shape[-1])
