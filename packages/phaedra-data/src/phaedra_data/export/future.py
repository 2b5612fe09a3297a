"""The description of the frames that follow a source's own: what a forecast is written on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data import times
from phaedra_data.core.description import OWN_TIMES, Description


def describe_future(
    past: Description, starts: Sequence[int], steps: int, model: Description
) -> Description:
    """The `steps` frames after frame `starts[i]` of trajectory `i`, at `model`'s time step."""
    dim = past.time_dim or model.time_dim or "time"
    step, known = model.time_step or past.time_step, past.time_coordinate
    if (
        past.time_dim is None
        and dim in past.coordinates.variables
        and past.coordinates[dim].ndim == 0
    ):
        known = past.coordinates.variables[dim].set_dims(dim)
    if known is None or step is None:
        known = xr.Variable(dim, np.arange(max(past.lengths)))
        step = 1
    table, units = (
        known.transpose(..., dim).values.reshape(-1, known.sizes[dim]),
        known.attrs.get("units"),
    )
    rows = np.stack(
        [
            _following(table[i % len(table)], start, steps, step, units)
            for i, start in enumerate(starts)
        ]
    )
    coordinates = past.coordinates.drop_dims(dim, errors="ignore").drop_vars(dim, errors="ignore")
    encoding = {key: value for key, value in known.encoding.items() if key in ("units", "calendar")}
    if (rows == rows[0]).all():
        valid = {dim: xr.Variable(dim, rows[0], known.attrs, encoding)}
    else:
        shaped = rows.reshape(*past.samples.values(), steps)
        valid = {OWN_TIMES: xr.Variable((*past.samples, dim), shaped, known.attrs, encoding)}
    future = replace(
        past,
        time_dim=dim,
        lengths=(steps,) * len(starts),
        coordinates=coordinates.assign_coords(valid),
    )
    return future.with_axis(dim, after=past.samples)


def with_members(single: Description, count: int) -> Description:
    """Each trajectory `count` times, on a `member` axis or, if that is taken, `ensemble_member`."""
    taken = {*single.coordinates.variables, *single.variables}
    taken.update(*(variable.dims for variable in single.variables.values()))
    dim = "ensemble_member" if "member" in taken else "member"

    def repeated(values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(value for value in values for _ in range(count))

    added = {dim: xr.Variable(dim, np.arange(count), {"standard_name": "realization"})}
    if OWN_TIMES in single.coordinates.variables:
        own = single.coordinates.variables[OWN_TIMES]
        added[OWN_TIMES] = own.set_dims({**single.samples, dim: count, **own.sizes})
    return replace(
        single.with_axis(dim, after=single.samples),
        samples={**single.samples, dim: count},
        lengths=repeated(single.lengths),
        origins=repeated(single.origins),
        parameters={name: repeated(values) for name, values in single.parameters.items()},
        own_splits=None,
        coordinates=single.coordinates.assign_coords(added),
    )


def _following(own: np.ndarray, start: int, steps: int, step: float, units: object) -> np.ndarray:
    """The source's own values where it has them, so that xarray lines the two up exactly."""
    computed, recorded = (
        times.later(own[start : start + 1], units, step, steps)[0],
        own[start + 1 :][:steps],
    )
    gap = times.as_numbers(recorded, units) - times.as_numbers(computed[: len(recorded)], units)
    computed[: len(recorded)] = np.where(
        abs(gap) < 0.01 * step, recorded, computed[: len(recorded)]
    )
    whole = own.dtype.kind in "iu" and (computed % 1 == 0).all()
    return computed.astype(own.dtype) if whole or own.dtype.kind == "f" else computed
