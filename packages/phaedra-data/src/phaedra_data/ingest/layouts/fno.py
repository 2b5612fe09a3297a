"""The Navier-Stokes files of the FNO paper: `u` is (sample, x, y, time), and `a` is its time 0."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from phaedra_data.ingest.axes.unnamed import is_unnamed
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import derived_variable


def _with_start(start: xr.Variable, rest: xr.Variable, key: dict[str, slice]) -> np.ndarray:
    place = key["sample"], key["x"], key["y"]
    frames = [start[place].values[..., None], rest[place].values]
    return np.concatenate(frames, -1)[..., key["time"]]


def fno(contents: Contents) -> Contents | None:
    arrays = contents.dataset.variables
    a, u = arrays.get("a"), arrays.get("u")
    if a is None or u is None or not is_unnamed(u) or u.ndim != 4 or a.shape != u.shape[:3]:
        return None
    if a.shape[1] != a.shape[2]:
        return None
    sizes = dict(zip(("sample", "x", "y", "time"), (*a.shape, u.shape[3] + 1), strict=True))
    series = derived_variable(partial(_with_start, a, u), sizes, u.dtype)
    series.encoding["preferred_chunks"] = sizes
    dataset = xr.Dataset({"u": series})
    if "t" in arrays and arrays["t"].size == u.shape[3]:
        dataset["time"] = np.append(0.0, arrays["t"].values)
    known = replace(contents, dataset=dataset, layout="FNO", periodic={"x", "y"})
    return known.noted("a is the first frame of u.")
