"""The Well: HDF5 groups of scalar, vector and tensor fields, described by attributes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_data.core.description import POSITIONAL_NAME
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import component_name
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import derived_variable, with_dims
from phaedra_data.ingest.layouts.shared import require_rank, sample_times, words

_SPLITS = {"train": "train", "valid": "validation", "test": "test"}


def the_well(contents: Contents, rank: int) -> Contents | None:
    raw, attrs = contents.dataset, contents.dataset.attrs
    if "dimensions/spatial_dims" not in attrs or "n_spatial_dims" not in attrs:
        return None
    space = words(attrs["dimensions/spatial_dims"])
    require_rank(len(space), rank)
    axes = {dim: raw[f"dimensions/{dim}"].values for dim in space}
    coords = {dim: values.reshape(-1, values.shape[-1])[0] for dim, values in axes.items()}
    dataset = xr.Dataset(coords=coords, attrs={k: v for k, v in attrs.items() if "/" not in k})
    dataset = dataset.assign_coords(sample_times(raw["dimensions/time"].values))
    dataset = dataset.assign_coords(_on_sphere(coords))
    for order in range(3):
        for name in words(attrs.get(f"t{order}_fields/field_names", [])):
            array = raw.variables[f"t{order}_fields/{name}"]
            dataset = dataset.assign(_components(name, array, order, dataset, space))
    for name in words(attrs.get("scalars/field_names", [])):
        values = raw.variables[f"scalars/{name}"]
        leading = _leading(values)
        dataset[name] = leading, values.values.reshape(values.shape[: len(leading)])
    periodic = {
        dim
        for key, kind in attrs.items()
        if key.endswith("/bc_type") and str(kind).lower() == "periodic"
        for dim in words(attrs[key.replace("/bc_type", "/associated_dims")])
    }
    parameters = [
        name
        for name in words(attrs.get("simulation_parameters", []))
        if name in dataset.attrs or (name in dataset and "time" not in dataset[name].dims)
    ]
    return replace(
        contents,
        dataset=dataset,
        layout="The Well",
        periodic=periodic,
        parameters=parameters,
        split=_SPLITS.get(Path(contents.folder).name),
        whole_runs=True,
    )


def _on_sphere(axes: dict[str, np.ndarray]) -> dict[str, xr.Variable]:
    """planetswe's axes are the colatitude and the longitude, in radians."""
    if set(axes) != {"theta", "phi"} or not 0 <= axes["theta"].min() < axes["theta"].max() < 3.15:
        return {}
    return {
        "latitude": xr.Variable(
            "theta", 90 - np.degrees(axes["theta"]), {"units": "degrees_north"}
        ),
        "longitude": xr.Variable("phi", np.degrees(axes["phi"]), {"units": "degrees_east"}),
    }


def _leading(array: xr.Variable) -> list[str]:
    return [dim for dim in ("sample", "time") if array.attrs.get(f"{dim}_varying", True)]


def _components(
    name: str, array: xr.Variable, order: int, dataset: xr.Dataset, space: list[str]
) -> dict[str, xr.Variable]:
    """A variable for each component. An axis along which a field is constant is short or absent."""
    leading, rank = _leading(array), len(space)
    varying = np.broadcast_to(array.attrs.get("dim_varying", True), rank)
    # A tensor has two last axes, or all its components on one.
    tensor = (rank,) * order if order < 2 or array.shape[-2:] == (rank, rank) else (rank**2,)
    if array.shape[array.ndim - len(tensor) :] != tensor:
        raise DataError(
            f"{name} has the shape {array.shape}, which does not end in its {rank**order} "
            "components. Write it as The Well's specification says."
        )
    whole = array.ndim == len(leading) + rank + len(tensor)
    present = [dim for dim, varies in zip(space, varying, strict=True) if whole or varies]
    inner = [f"tensor_{i}" for i in range(len(tensor))]
    array = with_dims(array, [*leading, *present, *inner])
    attrs = {key: value for key, value in array.attrs.items() if not key.endswith("_varying")}
    array = array.isel({dim: 0 for dim in present if array.sizes[dim] == 1})
    sizes = {dim: array.sizes[dim] for dim in leading} | {d: dataset.sizes[d] for d in space}
    components = {}
    for position, index in enumerate(np.ndindex((rank,) * order)):
        component = array.isel(
            dict(zip(inner, np.unravel_index(position, tensor or 1), strict=False))
        )
        if not set(space) <= set(component.dims):
            component = derived_variable(partial(_spread, component, sizes), sizes, array.dtype)
        component.attrs = attrs | ({POSITIONAL_NAME: f"{name}@{position}"} if order else {})
        components[component_name(name, index, space)] = component
    return components


def _spread(array: xr.Variable, sizes: dict[str, int], key: dict[str, slice]) -> np.ndarray:
    block = array.isel(key, missing_dims="ignore").load()
    return block.set_dims({dim: len(range(size)[key[dim]]) for dim, size in sizes.items()}).values
