"""Turns what `select` gives for an axis into positions along that axis."""

import re
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find, listing
from phaedra_data.core.times import is_calendar

_DATE_RANGE = re.compile(r":(?=\d{4}|$)")


def positions(dataset: xr.Dataset, dim: str, wanted: Any, size: int | None = None) -> Any:
    """A slice where the positions are consecutive, which keeps reads contiguous; else a list."""
    known = dim in dataset.coords
    values: Any = dataset[dim].values if known else np.arange(size or dataset.sizes[dim])
    items = wanted.split(",") if isinstance(wanted, str) else np.atleast_1d(wanted)
    chosen: dict[int, None] = {}
    for item in items:
        try:
            found = _matches(dataset, dim, values, str(item).strip())
        except (ValueError, KeyError, TypeError):
            found = np.array([])
        if not len(found):
            shown = np.datetime_as_string(values, "auto") if values.dtype.kind == "M" else values
            raise DataError(
                f"$select finds no {dim}={item}. Its values are {listing(shown)}.", select=...
            )
        chosen |= dict.fromkeys(found.tolist())
    order = sorted(chosen)
    return slice(order[0], order[-1] + 1) if order[-1] - order[0] + 1 == len(order) else order


def _matches(dataset: xr.Dataset, dim: str, values: np.ndarray, text: str) -> np.ndarray:
    if is_calendar(values):
        # Clock times hold colons too, so a range splits at the one that comes before a year.
        first, *rest = _DATE_RANGE.split(text)
        places = xr.DataArray(np.arange(len(values)), {dim: values}, dim).sortby(dim)
        return places.sel({dim: slice(first or None, (rest[0] if rest else first) or None)}).values
    if values.dtype.kind in "OUS":
        labels = values.astype(str)
        return np.flatnonzero(labels == find(text, labels))
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "h")
    start, colon, stop = text.partition(":")
    low, high = sorted((float(start or "-inf"), float(stop or "inf") if colon else float(start)))
    slack = 1e-6 * abs(values) * (values.dtype.kind == "f")
    return np.flatnonzero((values + slack >= low) & (values - slack <= high))
