"""Names the axes that a file leaves unnamed: from `dims`, from coordinate arrays, or by shape."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import xarray as xr

from phaedra_data.core.axes import role_of_name, spatial_dims
from phaedra_data.core.errors import DataError, Remark
from phaedra_data.core.grid import RANKS
from phaedra_data.core.names import VECTOR_NAME
from phaedra_data.core.places import is_latitude
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import UNNAMED, with_dims
from phaedra_data.ingest.options import ReadOptions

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


def example_dims(count: int, rank: int) -> str:
    """Names for `count` axes, of which the last `rank` are space."""
    extra = count - rank
    leading = ["sample", "time", "channel", *(f"level_{i}" for i in range(extra))][:extra]
    return ",".join([*(["time"] if extra == 1 else leading), *"xyz"[:rank]])


def name_axes(contents: Contents, options: ReadOptions) -> Contents:
    """Afterwards every field has named axes."""
    dataset, given, rank = contents.dataset, list(options.dims), options.rank
    vectors = _coordinate_vectors(dataset)
    if not (fields := _candidates(dataset, vectors, options)):
        return contents
    fitting = [name for name, variable in fields.items() if variable.ndim == len(given)]
    lead_name = max(fitting or fields, key=lambda name: fields[name].size)
    lead = fields[lead_name]
    if given and not fitting:
        raise DataError(
            f"$dims gives {len(given)} names, but {lead_name} has the shape {lead.shape}. "
            "Give one name for each axis.",
            dims=...,
        )
    placeholders = sum(bool(_PLACEHOLDER.fullmatch(str(dim))) for dim in lead.dims) > rank
    if not given and (is_unnamed(lead) or placeholders):
        hints = _labelled_axes(dataset, lead.shape, vectors, rank) if is_unnamed(lead) else {}
        given = _guess(lead_name, lead.shape, hints, rank)
        if "sample" in given and _is_vector(
            lead_name, lead.shape[given.index("sample")], fields, rank
        ):
            given[given.index("sample")] = "component"
        note = "The axes have no names, and were read as $dims."
        contents = contents.noted(Remark(note, dims=",".join(given)))
    if not is_unnamed(lead):
        if not given or set(given) == set(lead.dims):
            return contents
        renames = {old: new for old, new in zip(lead.dims, given, strict=True) if old != new}
        # A coordinate that runs along another axis may already have the new name.
        taken = [new for new in renames.values() if new in dataset.variables and new not in renames]
        renames |= {name: f"{name}_values" for name in taken}
        return replace(contents, dataset=dataset.rename(renames))
    # A field may be called x itself.
    names = [f"{name}_axis" if name in fields else name for name in given]
    named, skipped = {}, {}
    for name, variable in fields.items():
        if is_unnamed(variable) and (dims := _matching(variable.shape, names, lead.shape, rank)):
            named[name] = dims
        elif is_unnamed(variable):
            skipped[name] = Remark(
                f"its shape {variable.shape} does not clearly fit that of {lead_name}, "
                f"{lead.shape}; read it alone, with $variables",
                variables=name,
            )
    dataset = renamed_axes(dataset, named)
    for dim, size in zip(names, lead.shape, strict=True):
        vector = vectors.get("time" if role_of_name(dim) == "time" else dim.lower())
        if vector is not None and vector.size == size:
            dataset = dataset.drop_vars(str(vector.name), errors="ignore")
            dataset = dataset.assign_coords({dim: (dim, np.ravel(vector.values), vector.attrs)})
    return replace(contents, dataset=dataset).skipping(skipped)


def _is_vector(name: str, count: int, fields: Mapping[str, xr.Variable], rank: int) -> bool:
    """Whether an axis of `count` entries holds components, by the name or by a scalar beside it."""
    beside_a_scalar = count == rank and any(field.ndim == rank for field in fields.values())
    return count in (2, 3) and (beside_a_scalar or bool(VECTOR_NAME.fullmatch(name)))


def _candidates(
    dataset: xr.Dataset, vectors: Mapping[str, xr.DataArray], options: ReadOptions
) -> dict[str, xr.Variable]:
    """The arrays that may be fields, among those that were asked for."""
    wanted, rank = options.arrays_among(dataset.data_vars), options.rank
    labels = {
        vector.name
        for vector in vectors.values()
        if rank == 1 and len(set(np.sign(np.diff(np.ravel(vector.values).astype(float))))) == 1
    }
    arrays = {
        str(name): variable
        for name, variable in dataset.data_vars.variables.items()
        if variable.dtype.kind in "biuf" and variable.ndim >= rank and name not in labels
        if not wanted or name in wanted
    }
    # MATLAB stores vectors as matrices of one row.
    return {n: v for n, v in arrays.items() if sum(size > 1 for size in v.shape) >= rank} or arrays


def _coordinate_vectors(dataset: xr.Dataset) -> dict[str, xr.DataArray]:
    """Vectors called x, y, t, lat and so on, by the name of the axis that each would label."""
    vectors = {}
    for name, array in dataset.items():
        leaf = re.sub(r"[-_]coordinates?$", "", str(name).rpartition("/")[2].lower())
        role = role_of_name(leaf)
        is_vector = array.dtype.kind in "iufM" and 1 < array.size == max(array.shape, default=0)
        if is_vector and role in ("x", "y", "time", "depth", "level", "channel"):
            label = "time" if role == "time" else leaf
            # A solver's wall_time or time_step must not stand in for its time.
            if label not in vectors or leaf in ("t", "time", "times", "sim_time"):
                vectors[label] = array
    return vectors


def _labelled_axes(
    dataset: xr.Dataset, shape: tuple[int, ...], vectors: Mapping[str, xr.DataArray], rank: int
) -> dict[int, str]:
    """Names for the axes whose size only one coordinate has, or a map of latitudes."""
    names: dict[int, str] = {}
    for label, vector in vectors.items():
        places = [i for i, size in enumerate(shape) if size == vector.size]
        if len(places) == 1 and sum(v.size == vector.size for v in vectors.values()) == 1:
            names[places[0]] = label
    for name, array in dataset.data_vars.variables.items():
        if rank == array.ndim == 2 and min(array.shape) > 1 and is_latitude(name, array):
            places = [i for i in range(len(shape)) if shape[i : i + 2] == array.shape]
            if len(places) == 1:
                names = {i: label for i, label in names.items() if label not in ("x", "y")}
                names |= {places[0]: "x", places[0] + 1: "y"}
    return names


def _guess(name: str, shape: tuple[int, ...], known: Mapping[int, str], rank: int) -> list[str]:
    spatial = ("x", "y") if rank == 2 else ("x", "y", "depth", "level")
    names = dict(known)
    if sum(role_of_name(label) in spatial for label in names.values()) != rank:
        names = {i: label for i, label in names.items() if role_of_name(label) not in spatial}
        runs = [range(i, i + rank) for i in range(len(shape) - rank + 1)]
        free = [run for run in runs if not set(run) & set(names)]
        large = [run for run in free if min(shape[i] for i in run) >= SMALLEST_GUESSED_SIDE] or free
        square = [run for run in large if len({shape[i] for i in run}) == 1] or large
        if len(square) != 1:
            raise _ambiguous(name, shape, rank)
        names |= dict(zip(square[0], "xyz", strict=False))
    last_spatial = max(i for i, label in names.items() if role_of_name(label) in spatial)
    rest = [i for i, size in enumerate(shape) if i not in names and size > 1]
    if len(rest) > 1 or any(i > last_spatial and shape[i] > MOST_TRAILING_CHANNELS for i in rest):
        raise _ambiguous(name, shape, rank)
    names |= {i: "channel" if i > last_spatial else "sample" for i in rest}
    return [names.get(i, f"axis_{i}") for i in range(len(shape))]


def _ambiguous(name: str, shape: tuple[int, ...], rank: int) -> DataError:
    other = 2 if rank != 2 else 3 if len(shape) > 2 and len(set(shape[-3:])) == 1 else 1
    return DataError(
        f"{name} has the shape {shape}, and its axes can be read in more than one way. Name them "
        f"in order, from sample, time, channel, {', '.join('xyz'[:rank])}: for example $dims. If "
        f"its fields are {RANKS[other]}s, that takes $rank.",
        dims=example_dims(len(shape), rank),
        rank=other,
    )


def _matching(
    shape: tuple[int, ...], names: list[str], full: tuple[int, ...], rank: int
) -> list[str] | None:
    """The names for an array that has the axes of the largest, only some, or components too."""
    extra = [
        i for i, size in enumerate(shape) if size in (2, 3) and shape[:i] + shape[i + 1 :] == full
    ]
    if extra:
        return [*names[: extra[-1]], f"component_{shape[extra[-1]]}", *names[extra[-1] :]]
    spatial = set(spatial_dims(tuple(names), {name: role_of_name(name) for name in names}, rank))
    fits = [
        [names[i] for i in kept]
        for kept in combinations(range(len(full)), len(shape))
        if tuple(full[i] for i in kept) == shape and spatial <= {names[i] for i in kept}
    ]
    return fits[0] if len(fits) == 1 else None
