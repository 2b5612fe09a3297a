"""What several layouts do alike."""

from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.description import OWN_TIMES
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import RANKS


def words(attribute: object) -> list[str]:
    return [str(word) for word in np.ravel(np.array(attribute))]


def single(attribute: Any) -> Any:
    """HDF5 often wraps one value in an array."""
    return attribute[0] if isinstance(attribute, list) and len(attribute) == 1 else attribute


def require_rank(found: int, asked: int) -> None:
    if found != asked:
        raise DataError(f"Its fields are {RANKS[found]}s. Read them with $rank.", rank=found)


def sample_times(table: np.ndarray) -> dict[str, xr.Variable]:
    """The coordinate of times [T], or of [sample, T] if the samples do not share them."""
    rows = table.reshape(-1, table.shape[-1])
    if (rows == rows[0]).all():
        return {"time": xr.Variable("time", rows[0])}
    return {OWN_TIMES: xr.Variable(("sample", "time"), rows)}
