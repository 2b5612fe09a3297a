"""GRIB. cfgrib decodes and names each message, and this package arranges the messages.

cfgrib's own arrays suit only files that have one message for every member, start and lead time.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.ingest.formats.grib import arrangement, messages
from phaedra_data.ingest.formats.grib.arrangement import Placed
from phaedra_data.ingest.formats.grib.variables import variables_of
from phaedra_data.ingest.formats.tree import Tree, derived_variable


def read_grib(path: Path) -> Tree:
    """One dataset for each set of axes. Keys of spaces add no path to names.

    Runs that differ in their starts or lengths, as a lagged ensemble's do, are numbered groups.
    """
    variables = variables_of(path, list(messages.headers(path)))
    if series := arrangement.is_series(variables):
        variables = list(map(arrangement.at_valid_times, variables))
    described = [messages.described(path, variable.headers[0].offset) for variable in variables]
    runs, tree = arrangement.arranged(variables), Tree()
    for i, run in enumerate(runs):
        arrays = (_dataset(path, *pair, series) for pair in zip(run, described, strict=True))
        group = f"run_{i}/" if len(runs) > 1 else ""
        tree |= {group + " " * j: dataset for j, dataset in enumerate(_merged(arrays))}
    return tree


def _dataset(path: Path, placed: Placed, described: Any, series: bool) -> xr.Dataset:
    """One variable with its coordinates. `described` is cfgrib's dataset of its first message."""
    known = dict(described.variables)
    name, first = known.popitem()
    coords = {n: xr.Variable(v.dimensions, v.data, v.attributes) for n, v in known.items()}
    sizes, indices = {}, {}
    for axis, values in placed.axes.items():
        dim = first.attributes.get("GRIB_typeOfLevel", axis) if axis == "level" else axis
        if dim not in coords or None in values:
            continue
        attrs = coords[dim].attrs
        ordered = sorted(values, reverse=attrs.get("stored_direction") == "decreasing")
        labels = np.array(ordered) / 3600 if axis == "step" else np.array(ordered)
        coords[dim] = xr.Variable(dim, labels, attrs)
        if len(ordered) > 1 or axis in placed.kept:
            sizes[dim], indices[axis] = len(ordered), {v: i for i, v in enumerate(ordered)}
        else:
            coords[dim] = coords[dim][0]
    valid = coords["time"] + 3600 * coords.get("step", 0)
    valid.attrs = {k: v for k, v in coords["time"].attrs.items() if k in ("units", "calendar")}
    valid.attrs |= {"standard_name": "time", "long_name": "time"}
    coords |= {"time" if series else "valid_time": valid}
    for stale in ("step", "valid_time") if series else ():
        coords.pop(stale, None)
    offsets = {
        tuple(
            index[getattr(header.position, axis)] for axis, index in indices.items()
        ): header.offset
        for header in placed.variable.headers
    }
    sizes |= dict(zip(first.dimensions, first.data.shape, strict=True))
    read = partial(_read, path, offsets, tuple(sizes.values()), len(first.dimensions))
    attrs = {key: value for key, value in first.attributes.items() if key != "coordinates"}
    array = derived_variable(read, sizes, np.float32, attrs)
    # The history holds the time of this reading.
    attrs = {key: value for key, value in described.attributes.items() if key != "history"}
    return xr.Dataset({name + placed.variable.suffix: array}, coords, attrs)


def _read(
    path: Path,
    offsets: Mapping[tuple[int, ...], Any],
    shape: tuple[int, ...],
    rank: int,
    key: dict[str, slice],
) -> np.ndarray:
    """A field without a message is all holes."""
    spans = [range(size)[span] for size, span in zip(shape, key.values(), strict=True)]
    block = np.full(list(map(len, spans)), np.nan, np.float32)
    for index in np.ndindex(block.shape[:-rank]):
        offset = offsets.get(tuple(span[i] for span, i in zip(spans, index, strict=False)))
        if offset is not None:
            field = messages.values_at(path, offset, shape[-rank:])
            block[index] = field[tuple(key.values())[-rank:]]
    return block


def _merged(datasets: Iterable[xr.Dataset]) -> list[xr.Dataset]:
    """Variables with the same coordinates share a dataset, and so the names of their axes."""
    merged: list[xr.Dataset] = []
    for new in datasets:
        [name] = new.data_vars
        alike = (d for d in merged if name not in d and d.coords.equals(new.coords))
        if (found := next(alike, None)) is None:
            merged.append(new)
        else:
            found[name] = new.variables[name]
    return merged
