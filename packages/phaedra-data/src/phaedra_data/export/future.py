"""The description of the frames that follow a source's own: what a forecast is written on."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core import times
from phaedra_data.core.calendar_fields import PERIOD, REFERENCE_TIME, start_dates
from phaedra_data.core.description import OWN_TIMES, Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find
from phaedra_data.export.attribution import made_by


def describe_future(
    past: Description,
    starts: Sequence[int],
    steps: int,
    trained: Description,
    *,
    model: str = "",
    leads: Sequence[Any] | None = None,
    static: Collection[str] | None = None,
    recorded: bool = False,
) -> Description:
    """The `steps` frames after frame `starts[i]` of trajectory `i`, at `trained`'s time step.

    Args:
        model: The name that goes in the attribute `source`.
        leads: The frames' times after the start, in place of `steps`. See `lead_spans`.
        recorded: Keep `past`'s own times, however uneven, as far as it has any.
        static: The channels that get no time axis. By default those that have none in `past` or,
            if that is a snapshot, in `trained`.
    """
    dim = past.time_dim or trained.time_dim or "time"
    step, known = trained.time_step or past.time_step, _known_times(past, dim)
    if known is None or (step is None and leads is None):
        known, step = xr.Variable(dim, np.arange(max(past.lengths))), 1
    units = known.attrs.get("units")
    table = known.transpose(..., dim).values.reshape(-1, known.sizes[dim])
    series = [(table[i % len(table)], start) for i, start in enumerate(starts)]
    if leads is None and recorded:
        rows = np.stack(
            [
                _as_recorded(row[: max(length, start + 1)], start, steps, step or 1, units)
                for (row, start), length in zip(series, past.lengths, strict=True)
            ]
        )
    elif leads is None:
        rows = np.stack([_following(row, start, steps, step or 1, units) for row, start in series])
    else:
        spans = lead_spans(past, leads)
        rows = np.stack(
            [times.after(row[start : start + 1], units, spans) for row, start in series]
        )
    origins = np.concatenate([row[start : start + 1] for row, start in series])
    kept = past.coordinates.drop_dims(dim, errors="ignore").drop_vars(dim, errors="ignore")
    future = made_by(replace(past, coordinates=kept), model)
    timed = future.coordinates.assign_coords(_time_coordinates(past, known, dim, origins, rows))
    future = replace(
        future, time_dim=dim, lengths=(rows.shape[1],) * len(starts), coordinates=timed
    )
    fixed = _static_variables(past, trained, static)
    variables = {
        name: replace(old, dims=tuple(d for d in old.dims if d != dim)) if name in fixed else old
        for name, old in future.variables.items()
    }
    return replace(future, variables=variables).with_axis(dim, after=past.samples, but=fixed)


def lead_spans(past: Description, leads: Sequence[Any]) -> np.ndarray:
    """Lead times on the scale of `Description.times`.

    Numbers are in the units of the time axis: hours for dates in "hours since ...", and for dates
    that state no units. Timedeltas stand for themselves.
    """
    values, known = np.ravel(leads), _known_times(past, past.time_dim or "time")
    if values.dtype.kind in "Om":
        spans = times.as_numbers(values.astype("m8[us]"))
    elif known is not None and known.dtype.kind not in "iuf":
        spans = times.as_numbers(values, known.encoding.get("units", "hours"))
    else:
        spans = times.as_numbers(values, None if known is None else known.attrs.get("units"))
    if not (len(spans) and np.isfinite(spans).all() and (np.diff(spans, prepend=0) > 0).all()):
        raise DataError(f"The lead times are {values.tolist()}. Give rising times after the start.")
    return spans


def _known_times(past: Description, dim: str) -> xr.Variable | None:
    """In GRIB, `time` is when a forecast began, and `valid_time` is what its fields show."""
    known = past.coordinates.variables
    for name in ("valid_time",) if past.time_dim else ("valid_time", dim, "time", "t"):
        found = known.get(name)
        if found is None or not set(found.dims) <= {dim} or (past.time_dim and not found.dims):
            continue
        if found.dtype.kind in "iuf" or times.is_calendar(found.values):
            return xr.Variable(dim, found.values.ravel(), found.attrs, found.encoding)
    return past.time_coordinate


def _time_coordinates(
    past: Description, known: xr.Variable, dim: str, origins: np.ndarray, rows: np.ndarray
) -> dict[str, xr.Variable]:
    """From each trajectory's start [N] and its forecast times [N, T]."""

    def shared(values: np.ndarray, attrs: dict[str, Any], encoding: Any = None) -> xr.Variable:
        inner = (dim,) * (values.ndim - 1)
        if (values == values[0]).all():
            return xr.Variable(inner, values[0], attrs, encoding)
        shaped = values.reshape(*past.samples.values(), *values.shape[1:])
        return xr.Variable((*past.samples, *inner), shaped, attrs, encoding)

    encoding = {key: value for key, value in known.encoding.items() if key in ("units", "calendar")}
    attrs = dict(known.attrs)
    if attrs.get("standard_name") in (REFERENCE_TIME, PERIOD):
        attrs = {k: v for k, v in attrs.items() if k not in ("standard_name", "long_name")}
    valid = shared(rows, attrs, encoding)
    units = {key: attrs[key] for key in ("units", "calendar") if key in attrs}
    if rows.dtype.kind in "iuf":
        # Subtraction leaves other last digits in each trajectory.
        periods = np.vectorize(lambda span: float(f"{span:.9g}"))(rows - origins[:, None])
        unit = {"units": str(units["units"]).partition(" since ")[0]} if "units" in units else {}
    else:
        periods = (times.as_numbers(rows) - times.as_numbers(origins)[:, None]) / 3600
        unit = {"units": "hours"}
    reference = shared(origins, units, encoding)
    if not times.is_calendar(rows) and (start := start_dates(past)) is not None:
        # In a set of forecasts the frames count from the date of their trajectory.
        reference, units = times.shifted(start, times.in_seconds(reference)), {}
    reference.attrs = units | {"standard_name": REFERENCE_TIME}
    return {
        dim if valid.ndim == 1 else OWN_TIMES: valid,
        REFERENCE_TIME: reference,
        PERIOD: shared(periods, unit | {"standard_name": PERIOD}),
    }


def _static_variables(
    past: Description, trained: Description, names: Collection[str] | None
) -> set[str]:
    if names is None:
        timed = past if past.time_dim else trained
        unchanging = (channel.name for channel in timed.channels if timed.is_static(channel))
        names = [found for name in unchanging if (found := find(name, past.channel_names))]
    changing = {channel.variable for channel in past.channels if channel.name not in names}
    return {channel.variable for channel in past.channels} - changing


def with_members(single: Description, count: int) -> Description:
    """Each trajectory `count` times, on a `member` axis or, if that is taken, `ensemble_member`.

    Static variables are the same for all members, and do not get the axis.
    """
    taken = {*single.coordinates.variables, *single.variables}
    taken.update(*(variable.dims for variable in single.variables.values()))
    dim = "ensemble_member" if "member" in taken else "member"

    def repeated(values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(value for value in values for _ in range(count))

    added = {dim: xr.Variable(dim, np.arange(count), {"standard_name": "realization"})}
    if OWN_TIMES in single.coordinates.variables:
        table = single.coordinates.variables[OWN_TIMES]
        added[OWN_TIMES] = table.set_dims({**single.samples, dim: count, **table.sizes})
    static = {channel.variable for channel in single.channels if single.is_static(channel)}
    return replace(
        single.with_axis(dim, after=single.samples, but=static),
        samples={**single.samples, dim: count},
        lengths=repeated(single.lengths),
        origins=repeated(single.origins),
        parameters={name: repeated(values) for name, values in single.parameters.items()},
        own_splits=None,
        regridding=single.regridding and single.regridding.of(repeated(range(len(single.lengths)))),
        coordinates=single.coordinates.assign_coords(added),
    )


def _as_recorded(
    series: np.ndarray, start: int, steps: int, step: float, units: object
) -> np.ndarray:
    known = series[start + 1 :][:steps]
    if len(known) == steps:
        return known
    return np.concatenate([known, times.later(series, units, step, steps - len(known))])


def _following(
    series: np.ndarray, start: int, steps: int, step: float, units: object
) -> np.ndarray:
    """The source's own values where it has them, so that xarray lines the two up exactly."""
    computed = times.later(series[: start + 1], units, step, steps)
    recorded = series[start + 1 :][:steps]
    gap = times.as_numbers(recorded, units) - times.as_numbers(computed[: len(recorded)], units)
    rounding = times.float32_rounding(series) * times.unit_seconds(units)
    close = abs(gap) < max(times.JITTER * step, min(1.5 * rounding, step))
    computed[: len(recorded)] = np.where(close, recorded, computed[: len(recorded)])
    whole = series.dtype.kind in "iu" and (computed % 1 == 0).all()
    return computed.astype(series.dtype) if whole or series.dtype.kind == "f" else computed
