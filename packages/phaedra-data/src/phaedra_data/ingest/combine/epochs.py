"""Puts files that count months or years, each from its own date, on one time axis.

Other units have become dates by now. These cannot, since months differ in length.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from phaedra_data.ingest.describe.one_file import Part

_UNITS = re.compile(
    r"\s*(?:calendar[_ ]|common_)?(month|year|yr)s?\s+since\s+(-?\d+)(?:-(\d+))?(?:-(\d+))?", re.I
)
_DAYS_A_MONTH = 365.2425 / 12


def with_one_epoch(parts: Sequence[Part]) -> list[Part]:
    """All count in the units that have the earliest date."""
    arrays = (array for part in parts for array in part.description.coordinates.variables.values())
    stated = {str(array.attrs.get("units")) for array in arrays}
    scales = {units: scale for units in sorted(stated) if (scale := _scale(units))}
    if len(scales) < 2:
        return list(parts)
    wanted = min(scales, key=scales.__getitem__)
    origin, length = scales[wanted]

    def recounted(dataset: xr.Dataset) -> xr.Dataset:
        for name, array in dict(dataset.variables).items():
            if (units := str(array.attrs.get("units"))) in scales and units != wanted:
                epoch, months = scales[units]
                values = (epoch - origin + months * array.values) / length
                moved = xr.Variable(array.dims, values, array.attrs | {"units": wanted})
                dataset = dataset.assign({name: moved})
        return dataset

    return [
        Part(
            replace(part.contents, dataset=recounted(part.contents.dataset)),
            replace(part.description, coordinates=recounted(part.description.coordinates)),
        )
        for part in parts
    ]


def _scale(units: str) -> tuple[float, int] | None:
    """The epoch in months since the year 0, and the months in a unit."""
    if not (match := _UNITS.match(units)):
        return None
    year, month, day = (int(number or 1) for number in match.groups()[1:])
    epoch = 12 * year + month - 1 + (day - 1) / _DAYS_A_MONTH
    return epoch, 1 if match[1].lower() == "month" else 12
