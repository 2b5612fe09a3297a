"""PDEBench: HDF5 without axis names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from phaedra_data.ingest.axes.unnamed import is_unnamed, renamed_axes
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.layouts.shared import require_rank, sample_times

_COORDINATES = {dim: [f"{dim}-coordinate", f"grid/{dim}"] for dim in "xyz"}
_COORDINATES["time"] = ["t-coordinate", "grid/t", "t"]
# The file names say which sets are periodic.
_PERIODIC = re.compile(
    r".*periodic.*|1d_(?:advection|burgers)_sols.*|reacdiff_(?:react_)?nu.*|otvortex.*",
    re.IGNORECASE,
)


def _layouts() -> Iterator[dict[str, tuple[str, ...]]]:
    """The axes of each array that a kind of file has."""
    for space in ("xyz", "xy", "x"):
        names = ("density", "pressure", *(f"V{dim}" for dim in space))
        yield dict.fromkeys(names, ("sample", "time", *space))
    series, plane = ("sample", "time", "x", "y"), ("sample", "x", "y")
    yield {"nu": plane, "tensor": ("sample", "channel", "x", "y")}
    yield {"tensor": ("sample", "time", "x"), "x-coordinate": ("x",)}
    yield {
        "velocity": (*series, "component"),
        "particles": (*series, "channel"),
        "force": (*plane, "component"),
    }
    for space in ("xy", "x"):
        grid = {f"grid/{dim}": (dim,) for dim in space}
        yield {"data": ("time", *space, "channel"), **grid, "grid/t": ("time",)}


def _single_run(arrays: Mapping[Any, xr.Variable]) -> dict[str, tuple[str, ...]] | None:
    """The test problems, such as Sod's and Orszag-Tang's, have time first and no sample axis."""
    lead = arrays.get("density", arrays.get("tensor"))
    sizes = {d: arrays[n].size for d in "txyz" if (n := f"{d}-coordinate") in arrays}
    space = {dim: size for dim, size in sizes.items() if dim != "t" and size > 1}
    if lead is None or not is_unnamed(lead) or not space or lead.shape[1:] != (*space.values(),):
        return None
    if sizes.get("t", -1) - lead.shape[0] not in (0, 1):
        return None
    return {name: ("time", *space) for name, array in arrays.items() if array.shape == lead.shape}


def pdebench(contents: Contents, rank: int) -> Contents | None:
    arrays = contents.dataset.variables

    def fits(name: str, dims: tuple[str, ...]) -> bool:
        return name in arrays and arrays[name].ndim == len(dims) and is_unnamed(arrays[name])

    fitting = (found for found in _layouts() if all(map(fits, found, found.values())))
    if (layout := _single_run(arrays) or next(fitting, None)) is None:
        return None
    space = {dim for dims in layout.values() for dim in dims} & set("xyz")
    # Another solver's arrays may have these names, and one axis fewer.
    if len(space) != 2 and not {"x-coordinate", "grid/x"} & set(arrays):
        return None
    has_samples = any("sample" in dims for dims in layout.values()) or "data" in layout
    if len(space) == 1 and has_samples and {"y-coordinate", "grid/y", "Vy"} & set(arrays):
        return None
    require_rank(len(space), rank)
    dataset = renamed_axes(contents.dataset, layout)
    for dim, names in _COORDINATES.items():
        for name in (name for name in names if name in arrays and dim in dataset.sizes):
            # `t` has a row for each sample, and `t-coordinate` one entry too many.
            values = arrays[name].values[..., : dataset.sizes[dim]]
            coordinate = sample_times(values) if dim == "time" else {dim: values}
            dataset = dataset.drop_vars(name).assign_coords(coordinate)
    if dataset.sizes.get("component") == 2:
        dataset = dataset.assign_coords(component=["x", "y"])
    periodic = space if _PERIODIC.fullmatch(Path(contents.origin).name) else None
    return replace(contents, dataset=dataset, layout="PDEBench", periodic=periodic, whole_runs=True)
