"""The Well: HDF5 groups of scalar, vector and tensor fields, described by attributes."""

from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import component_name
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import with_dims

_SPLITS = {"train": "train", "valid": "validation", "test": "test"}


def _words(attribute: object) -> list[str]:
    return [str(word) for word in np.ravel(np.array(attribute))]


def the_well(contents: Contents) -> str | None:
    raw, attrs = contents.dataset, contents.dataset.attrs
    if "dimensions/spatial_dims" not in attrs or "n_spatial_dims" not in attrs:
        return None
    space = _words(attrs["dimensions/spatial_dims"])
    if len(space) != 2:
        raise DataError(f"It has {len(space)} spatial axes, and fields must have 2. Save slices.")
    axes = {dim: raw[f"dimensions/{dim}"].values for dim in ("time", *space)}
    coords = {dim: values.reshape(-1, values.shape[-1])[0] for dim, values in axes.items()}
    dataset = xr.Dataset(coords=coords, attrs={k: v for k, v in attrs.items() if "/" not in k})
    for order in range(3):
        for name in _words(attrs.get(f"t{order}_fields/field_names", [])):
            array = raw.variables[f"t{order}_fields/{name}"]
            dataset = dataset.assign(_components(name, array, order, dataset, space))
    for name in _words(attrs.get("scalars/field_names", [])):
        values = raw.variables[f"scalars/{name}"]
        dataset[name] = (
            _leading(values),
            values.values.reshape(values.shape[: len(_leading(values))]),
        )
    contents.periodic = {
        dim
        for key, kind in attrs.items()
        if key.endswith("/bc_type") and str(kind).lower() == "periodic"
        for dim in _words(attrs[key.replace("/bc_type", "/associated_dims")])
    }
    contents.parameters = [
        name
        for name in _words(attrs.get("simulation_parameters", []))
        if name in dataset.attrs or (name in dataset and "time" not in dataset[name].dims)
    ]
    contents.dataset, contents.split = dataset, _SPLITS.get(Path(contents.folder).name)
    return "The Well"


def _leading(array: xr.Variable) -> list[str]:
    return [dim for dim in ("sample", "time") if array.attrs.get(f"{dim}_varying", True)]


def _components(
    name: str, array: xr.Variable, order: int, dataset: xr.Dataset, space: list[str]
) -> dict[str, xr.Variable]:
    """A variable for each component. An axis along which a field is constant is short or absent."""
    leading, tensor = _leading(array), [f"tensor_{i}" for i in range(order)]
    varying = np.broadcast_to(array.attrs.get("dim_varying", True), 2)
    whole = array.ndim == len(leading) + 2 + order
    present = [dim for dim, varies in zip(space, varying, strict=True) if whole or varies]
    array = with_dims(array, [*leading, *present, *tensor])
    array.attrs = {key: value for key, value in array.attrs.items() if not key.endswith("_varying")}
    array = array.isel({dim: 0 for dim in present if array.sizes[dim] == 1})
    components = {}
    for index in np.ndindex(*[2] * order):
        component = array.isel(dict(zip(tensor, index, strict=True)))
        if not set(space) <= set(component.dims):
            sizes = {dim: array.sizes[dim] for dim in leading} | {
                d: dataset.sizes[d] for d in space
            }
            component = component.set_dims(sizes)
        components[component_name(name, index, space)] = component
    return components
