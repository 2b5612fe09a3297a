"""CfRadial: a radar's rays follow each other along `time`, sweep after sweep."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import derived_variable


def cfradial(contents: Contents) -> Contents | None:
    """Each sweep is a channel of rays by range. A sweep with fewer rays ends in holes."""
    raw = contents.dataset
    if (
        "range" not in raw.sizes
        or "azimuth" not in raw.variables
        or raw["azimuth"].dims != ("time",)
    ):
        return None
    if "n_points" in raw.sizes:
        raise DataError(
            "It is a CfRadial file whose rays differ in length. Open it with Py-ART, and write it "
            "again, which pads them."
        )
    ends = [[0], [raw.sizes["time"] - 1]]
    if {"sweep_start_ray_index", "sweep_end_ray_index"} <= set(raw.variables):
        ends = [
            np.ravel(raw[f"sweep_{end}_ray_index"]).astype(int).tolist() for end in ("start", "end")
        ]
    sweeps = [_by_angle(raw, np.arange(a, b + 1)) for a, b in zip(*ends, strict=True)]
    rays = np.full((len(sweeps), max(map(len, sweeps))), -1)
    for row, sweep in zip(rays, sweeps, strict=True):
        row[: len(sweep)] = sweep
    sizes = {"sweep": len(rays), "ray": rays.shape[1], "range": raw.sizes["range"]}
    dataset = xr.Dataset(
        coords={"time": raw.variables["time"][0].to_base_variable()}, attrs=raw.attrs
    )
    dataset = dataset.assign_coords(range=raw.variables["range"])
    for name, array in raw.variables.items():
        if set(array.dims) == {"time", "range"} and array.dtype.kind in "iuf":
            read = partial(_gathered, array.transpose("time", "range"), rays)
            dtype = np.result_type(array.dtype, np.float32)
            dataset[name] = derived_variable(read, sizes, dtype, array.attrs)
        elif name in ("azimuth", "elevation") and array.dims == ("time",):
            angles = np.where(rays < 0, np.nan, array.values[rays])
            dataset.coords[name] = ("sweep", "ray"), angles, array.attrs
    if len(rays) == 1:
        dataset = dataset.isel(sweep=0)
    known = replace(contents, dataset=dataset, layout="CfRadial")
    return known.noted("The rays of each sweep are in the order of their angle, not of their time.")


def _by_angle(raw: xr.Dataset, rays: np.ndarray) -> np.ndarray:
    """By the angle that the antenna sweeps, so that every scan starts at the same bearing."""
    angles = [raw[n].values[rays] for n in ("azimuth", "elevation") if n in raw and raw[n].ndim]
    return rays[np.argsort(max(angles, key=np.ptp), kind="stable")]


def _gathered(array: xr.Variable, rays: np.ndarray, key: dict[str, slice]) -> np.ndarray:
    wanted = rays[key["sweep"], key["ray"]]
    first, last = wanted[wanted >= 0].min(initial=rays.max()), wanted.max(initial=0)
    block = array[first : max(first, last) + 1, key["range"]].values
    return np.where(wanted[..., None] < 0, np.nan, block[np.maximum(wanted - first, 0)])
