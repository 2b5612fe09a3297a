"""openPMD, as particle-in-cell codes write it: each iteration's meshes, with labelled axes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import natural_order
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree, derived_variable, left_out, mapped, with_dims
from phaedra_data.ingest.layouts.shared import single, words

# The base units whose powers `unitDimension` lists.
_SI = ("m", "kg", "s", "A", "K", "mol", "cd")


def openpmd(tree: Tree) -> Contents | None:
    root = tree.get("", xr.Dataset()).attrs
    iterations = sorted((p for p in tree if re.fullmatch(r"data/\d+", p)), key=natural_order)
    if "openPMD" not in root or not iterations:
        return None
    meshes = str(single(root.get("meshesPath", "meshes"))).strip("/")
    frames = [_iteration(tree, path, f"{path}/{meshes}") for path in iterations]
    dataset = _in_time([frame for frame in frames if frame.data_vars] or frames)
    particles = str(single(root.get("particlesPath", "particles"))).strip("/")
    if any(f"{path}/{particles}" in tree for path in iterations):
        dataset[particles] = left_out("openPMD's particles are a point cloud, on no regular grid")
    return Contents("", dataset.assign_attrs(root), layout="openPMD", moves=True)


def _components(tree: Tree, meshes: str) -> Iterator[tuple[str, xr.Variable, dict[str, Any]]]:
    """Each one's name and array, and its attributes with those of its record."""
    for path, group in tree.items():
        if path != meshes and not path.startswith(f"{meshes}/"):
            continue
        prefix = path.removeprefix(meshes).strip("/").replace("/", "_")
        for name, array in group.data_vars.variables.items():
            yield f"{prefix}_{name}".lstrip("_"), array, group.attrs | array.attrs
        if "value" in group.attrs:
            yield prefix, left_out("it has one value everywhere"), {}


def _iteration(tree: Tree, path: str, meshes: str) -> xr.Dataset:
    dataset, stated = xr.Dataset(), tree[path].attrs
    for name, array, attrs in _components(tree, meshes):
        if array.ndim and "axisLabels" not in attrs:
            array = left_out("it lacks openPMD's axisLabels")
        elif array.ndim:
            array = _in_si(with_dims(array, _add_axes(dataset, array.shape, attrs)), attrs)
        dataset[name] = array
    time = float(single(stated.get("time", path.rpartition("/")[2])))
    return dataset.assign_coords(time=time * float(single(stated.get("timeUnitSI", 1))))


def _add_axes(dataset: xr.Dataset, shape: tuple[int, ...], attrs: Mapping[str, Any]) -> list[str]:
    """Names an array's axes, and adds their coordinates. Staggered components get their own."""
    labels = words(attrs["axisLabels"])
    defaults = {"gridSpacing": 1, "gridGlobalOffset": 0, "position": 0, "gridUnitSI": 1}
    columns = [np.resize(attrs.get(key, value), len(labels)) for key, value in defaults.items()]
    # Fortran lists the axes from the fastest, and HDF5 stores them from the slowest.
    order = -1 if single(attrs.get("dataOrder")) == "F" else 1
    axes = list(zip(labels, *columns, strict=True))[::order]
    # In cylindrical geometry, the azimuthal modes come first and have no label.
    dims = ["mode"] * (len(shape) - len(labels))
    dataset.coords.update({dim: np.arange(shape[0]) for dim in dims})
    for size, (label, spacing, offset, shift, unit) in zip(shape[len(dims) :], axes, strict=True):
        values = unit * (offset + spacing * (np.arange(size) + shift))
        names = (label, *(f"{label}_{i}" for i in range(2, len(dataset.coords) + 2)))
        dims.append(
            next(n for n in names if n not in dataset or np.array_equal(dataset[n], values))
        )
        dataset.coords[dims[-1]] = values
    return dims


def _in_si(array: xr.Variable, attrs: Mapping[str, Any]) -> xr.Variable:
    if (factor := float(single(attrs.get("unitSI", 1)))) != 1 and array.dtype.kind != "c":
        array = mapped(array, partial(np.multiply, factor))
    powers = zip(_SI, attrs.get("unitDimension", ()), strict=False)
    units = " ".join(unit if power == 1 else f"{unit}{power:g}" for unit, power in powers if power)
    array.attrs = {"units": units} if units else {}
    return array


def _in_time(frames: Sequence[xr.Dataset]) -> xr.Dataset:
    """A window that moves has the first frame's coordinates, and a shift for each frame."""
    first = frames[0]
    if len(frames) == 1:
        return first
    if any(f.sizes != first.sizes or set(f.data_vars) != set(first.data_vars) for f in frames):
        raise DataError(
            "Its openPMD iterations differ in their meshes. Write those that are alike to a file "
            "of their own."
        )
    dataset = xr.Dataset(coords={"time": [frame["time"].item() for frame in frames]})
    for dim in first.indexes:
        dataset.coords[dim] = first[dim].values
        if any(shifts := [float(frame[dim][0] - first[dim][0]) for frame in frames]):
            dataset.coords[f"{dim}_shift"] = "time", shifts
    for name, array in first.data_vars.variables.items():
        read = partial(_stacked, [frame.variables[name] for frame in frames])
        sizes = {"time": len(frames), **array.sizes}
        dataset[name] = (
            derived_variable(read, sizes, array.dtype, array.attrs) if array.ndim else array
        )
    return dataset


def _stacked(arrays: Sequence[xr.Variable], key: dict[str, slice]) -> np.ndarray:
    return np.stack([one.isel(key, missing_dims="ignore").values for one in arrays[key["time"]]])
