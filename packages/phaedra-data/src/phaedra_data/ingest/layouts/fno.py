"""The Navier-Stokes files of the FNO paper: `u` is (sample, x, y, time), and `a` is its time 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.ingest.axes.unnamed import is_unnamed
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import lazy_variable, template, with_dims


@dataclass
class _WithStart:
    start: xr.Variable
    rest: xr.Variable

    def __call__(self) -> "_WithStart":
        return self

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        frames = [self.start[key[:3]].values[..., None], self.rest[key[:3]].values]
        return np.concatenate(frames, -1)[..., key[3]]


def fno(contents: Contents) -> str | None:
    arrays = contents.dataset.variables
    a, u = arrays.get("a"), arrays.get("u")
    if a is None or u is None or not is_unnamed(u) or u.ndim != 4 or a.shape != u.shape[:3]:
        return None
    if a.shape[1] != a.shape[2]:
        return None
    like = template((*a.shape, u.shape[3] + 1), u.dtype)
    series = lazy_variable("u", _WithStart(a, u), like, chunks=like.shape)
    dataset = xr.Dataset({"u": with_dims(series, ("sample", "x", "y", "time"))})
    if "t" in arrays and arrays["t"].size == u.shape[3]:
        dataset["time"] = np.append(0.0, arrays["t"].values)
    contents.dataset, contents.periodic = dataset, {"x", "y"}
    contents.notes += ("a is the first frame of u.",)
    return "FNO"
