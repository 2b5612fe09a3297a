"""Names the axes that a file leaves unnamed: from --dims, from coordinate arrays, or by shape."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import xarray as xr

from phaedra_data.core.axes import role_of, role_of_name, spatial_dims
from phaedra_data.core.errors import DataError
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import UNNAMED, with_dims

SMALLEST_GUESSED_SIDE = 5
MOST_TRAILING_CHANNELS = 16
# What libraries call an axis when nobody has named it.
_PLACEHOLDER = re.compile(r"(?:.*_)?dim_?\d+")


def is_unnamed(variable: xr.Variable) -> bool:
    return any(str(dim).startswith(UNNAMED) for dim in variable.dims)


def renamed_axes(dataset: xr.Dataset, dims: Mapping[str, Sequence[str]]) -> xr.Dataset:
    """Gives the listed arrays new axis names. An array that then clashes with them is dropped."""
    variables = {name: with_dims(dataset.variables[name], new) for name, new in dims.items()}
    sizes = {dim: size for variable in variables.values() for dim, size in variable.sizes.items()}
    for name, variable in dataset.variables.items():
        fits = all(sizes.get(dim, size) == size for dim, size in variable.sizes.items())
        if name not in variables and fits and (name not in sizes or variable.dims == (name,)):
            variables[str(name)] = variable
    kept = xr.Dataset(variables, attrs=dataset.attrs)
    return kept.set_coords([name for name in dataset.coords if name in variables])


def name_axes(contents: Contents, given: Sequence[str], wanted: Sequence[str]) -> None:
    """Afterwards every field has named axes. `wanted` are the arrays that the user asked for."""
    dataset = contents.dataset
    arrays = {
        str(name): variable
        for name, variable in dataset.data_vars.variables.items()
        if variable.dtype.kind in "biuf" and variable.ndim > 1 and (not wanted or name in wanted)
    }
    # MATLAB stores vectors as matrices of one row.
    fields = {n: v for n, v in arrays.items() if sum(size > 1 for size in v.shape) > 1} or arrays
    if not fields:
        return
    fitting = [name for name, variable in fields.items() if variable.ndim == len(given)]
    lead_name = max(fitting or fields, key=lambda name: fields[name].size)
    lead = fields[lead_name]
    if given and not fitting:
        raise DataError(
            f"--dims gives {len(given)} names, but {lead_name} has the shape {lead.shape}. "
            "Give one name for each axis."
        )
    if not is_unnamed(lead):
        if not given and sum(bool(_PLACEHOLDER.fullmatch(str(dim))) for dim in lead.dims) > 2:
            given = _guess(lead_name, lead.shape, {}, contents)
        if given and set(given) != set(lead.dims):
            pairs = zip(lead.dims, given, strict=True)
            contents.dataset = dataset.rename({old: new for old, new in pairs if old != new})
        return
    vectors = _coordinate_vectors(dataset)
    names = list(given) or _guess(lead_name, lead.shape, vectors, contents)
    # A field may be called x itself.
    names = [f"{name}_axis" if name in fields else name for name in names]
    named = {}
    for name, variable in fields.items():
        if is_unnamed(variable) and (dims := _matching(variable.shape, names, lead.shape)):
            named[name] = dims
        elif is_unnamed(variable):
            contents.skipped[name] = (
                f"its shape {variable.shape} does not clearly fit that of {lead_name}, "
                f"{lead.shape}; read it alone, with --variables"
            )
    dataset = renamed_axes(dataset, named)
    for dim, size in zip(names, lead.shape, strict=True):
        source = vectors.get("time" if role_of_name(dim) == "time" else dim.lower())
        if source is not None and source.size == size:
            dataset = dataset.drop_vars(str(source.name), errors="ignore")
            dataset = dataset.assign_coords({dim: (dim, np.ravel(source.values), source.attrs)})
    contents.dataset = dataset


def _coordinate_vectors(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    """Vectors called x, y, t, lat and so on, by the name of the axis that each would label."""
    vectors = {}
    for name, array in dataset.items():
        leaf = re.sub(r"[-_]coordinates?$", "", str(name).rpartition("/")[2].lower())
        role = role_of_name(leaf)
        is_vector = array.dtype.kind in "iuf" and array.size > 1 and max(array.shape) == array.size
        if is_vector and role in ("x", "y", "time", "depth", "channel"):
            vectors["time" if role == "time" else leaf] = array
    return vectors


def _guess(
    name: str, shape: tuple[int, ...], vectors: Mapping[str, xr.DataArray], contents: Contents
) -> list[str]:
    names: dict[int, str] = {}
    for label, vector in vectors.items():
        places = [i for i, size in enumerate(shape) if size == vector.size]
        if len(places) == 1 and sum(v.size == vector.size for v in vectors.values()) == 1:
            names[places[0]] = label
    if sum(role_of_name(label) in ("x", "y") for label in names.values()) != 2:
        names = {i: label for i, label in names.items() if role_of_name(label) not in ("x", "y")}
        pairs = [(i, i + 1) for i in range(len(shape) - 1) if not {i, i + 1} & set(names)]
        large = [
            p for p in pairs if min(shape[p[0]], shape[p[1]]) >= SMALLEST_GUESSED_SIDE
        ] or pairs
        square = [p for p in large if shape[p[0]] == shape[p[1]]] or large
        if len(square) != 1:
            raise _ambiguous(name, shape)
        names |= dict(zip(square[0], "xy", strict=True))
    last_spatial = max(i for i, label in names.items() if role_of_name(label) in ("x", "y"))
    rest = [i for i, size in enumerate(shape) if i not in names and size > 1]
    if len(rest) > 1 or any(i > last_spatial and shape[i] > MOST_TRAILING_CHANNELS for i in rest):
        raise _ambiguous(name, shape)
    names |= {i: "channel" if i > last_spatial else "sample" for i in rest}
    guessed = [names.get(i, f"axis_{i}") for i in range(len(shape))]
    contents.notes.append(f"The axes have no names, and were read as --dims {','.join(guessed)}.")
    return guessed


def _ambiguous(name: str, shape: tuple[int, ...]) -> DataError:
    example = ["sample", "time", "channel"][: len(shape) - 2] if len(shape) > 3 else ["time"]
    return DataError(
        f"{name} has the shape {shape}, and its axes can be read in more than one way. Name them "
        f"in order, from sample, time, channel, x and y: for example --dims {','.join(example)},x,y"
    )


def _matching(shape: tuple[int, ...], names: list[str], full: tuple[int, ...]) -> list[str] | None:
    """The names for an array that has the axes of the largest, or only some of them."""
    roles = {name: role_of(xr.Dataset(), name) for name in names}
    spatial = set(spatial_dims(tuple(names), roles))
    fits = [
        [names[i] for i in kept]
        for kept in combinations(range(len(full)), len(shape))
        if tuple(full[i] for i in kept) == shape and spatial <= {names[i] for i in kept}
    ]
    return fits[0] if len(fits) == 1 else None
