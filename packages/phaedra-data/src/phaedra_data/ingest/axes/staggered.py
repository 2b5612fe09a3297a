"""Brings fields on the faces or corners of cells, such as a model's winds, to the cell centres."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from phaedra_data.core.axes import VERTICAL, Roles
from phaedra_data.core.errors import Remark
from phaedra_data.core.names import listing
from phaedra_data.core.places import Places, is_latitude
from phaedra_data.ingest.axes.roles import COORDINATE_LIKE, axis_roles
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import derived_variable, with_dims
from phaedra_data.ingest.options import ReadOptions

_FACE = r".*(?:stag|face|edge|node|psi|_g$|p1$|_[ac]*f[ac]*$).*|sr?l(?:at|on)|[xyz]_?[fgq]"
_FACE_ALONG = {"x": f"{_FACE}|.+u", "y": f"{_FACE}|.+v", "z": f"{_FACE}|.+w"}
_UPPER_FACE = r"(?:xi|eta)_(?:u|v|psi)"
# COMODO's attribute, which MITgcm and NEMO's tools write: -0.5 is the lower face.
_SHIFT = "c_grid_axis_shift"


def on_cell_centres(contents: Contents, options: ReadOptions) -> Contents:
    """By linear interpolation. A cell with a face on one side only takes that face's value."""
    dataset, roles = contents.dataset, axis_roles(contents.dataset, options)
    asked = options.arrays_among(dataset.data_vars)
    fields = {
        str(name): array
        for name, array in dataset.data_vars.variables.items()
        if array.ndim >= options.rank and array.dtype.kind in "biuf"
        if (name in asked if asked else not COORDINATE_LIKE.fullmatch(str(name).lower()))
    }
    uses = Counter(str(dim) for array in fields.values() for dim in array.dims)
    changed, moved = {}, dict[str, None]()
    for direction, dims in _parallel_axes(list(uses), roles, options.rank).items():
        faces = [dim for dim in dims if _is_face(dataset, dim, direction)]
        centre = max(dims, key=lambda d: (d not in faces, "rho" in d, uses[d], -dataset.sizes[d]))
        for dim in (dim for dim in dims if dim != centre):
            if (places := _places(dataset, dim, centre, dim in faces)) is None:
                continue
            for name, array in fields.items():
                if dim in array.dims and centre not in array.dims:
                    changed[name] = fields[name] = interpolated(array, dim, centre, places)
                    moved |= {name: None} if (places % 1).any() else {}
    if not changed:
        return contents
    contents = replace(contents, dataset=dataset.assign(changed))
    return contents.noted(moved_note(listing(moved))) if moved else contents


def moved_note(names: str) -> Remark:
    return Remark(
        f"{names}: interpolated from a staggered grid to the cell centres, and decoded there. To "
        "keep one on its own grid, read it alone, with $variables.",
        variables=...,
    )


def _parallel_axes(dims: list[str], roles: Roles, rank: int) -> dict[str, list[str]]:
    along = {direction: [d for d in dims if roles[d] == direction] for direction in "xy"}
    if sum(map(bool, along.values())) < rank:
        along["z"] = [dim for dim in dims if roles[dim] in VERTICAL]
    return {direction: found for direction, found in along.items() if len(found) > 1}


def _is_face(dataset: xr.Dataset, dim: str, direction: str) -> bool:
    return _SHIFT in dataset[dim].attrs or bool(re.fullmatch(_FACE_ALONG[direction], dim.lower()))


def _places(dataset: xr.Dataset, dim: str, centre: str, is_face: bool) -> np.ndarray | None:
    """Where each centre lies among the points of `dim`. None if they are unrelated grids."""
    size, count = dataset.sizes[dim], dataset.sizes[centre]
    if abs(size - count) > 1 or min(size, count) < 2:
        return None
    cells, theirs, ours = np.arange(count), dataset[dim].values, dataset[centre].values
    numeric = dim in dataset.coords and centre in dataset.coords
    numeric &= {theirs.dtype.kind, ours.dtype.kind} <= set("iuf")
    only_numbered = not numeric or (theirs[0] == ours[0] and (np.diff(theirs) == 1).all())
    if not only_numbered:
        order = np.argsort(theirs)
        places = np.interp(ours, theirs[order], order)
        if size == count and np.allclose(places, cells, atol=1e-3):
            return cells.astype(float)
        # The outermost centres may lie beyond the last face, as in ROMS.
        between = places[(ours > theirs.min()) & (ours < theirs.max())] % 1
        halfway = len(between) >= max(1, count - 2) and abs(np.median(between) - 0.5) < 0.25
        return places if halfway else None
    if (offset := _mapped_offset(dataset, dim, centre)) is None:
        offset = (count - size) / 2 or float(dataset[dim].attrs.get(_SHIFT, 0))
        # A face that does not say which it is, is the upper one in ROMS and else the lower one,
        # as in MITgcm. ROMS also has eta_u beside eta_rho, at the same places.
        offset = offset or (0.5 if re.fullmatch(_UPPER_FACE, dim) else -0.5) * is_face
    return np.clip(cells - offset, 0, size - 1)


def _mapped_offset(dataset: xr.Dataset, dim: str, centre: str) -> float | None:
    """How many cells the points of `dim` lie past those of `centre`, by their 2-D latitudes."""
    faces, centres = (_maps_along(dataset, axis) for axis in (dim, centre))
    if faces is None or centres is None:
        return None
    found = faces.offsets_from(centres)
    return None if found is None or abs(found[0]) > 1.5 else float(found[0])


def _maps_along(dataset: xr.Dataset, dim: str) -> Places | None:
    """Those on `dim` and the other horizontal axis, in that order, if the file has them."""
    maps = (v for n, v in dataset.variables.items() if v.ndim > 1 and is_latitude(n, v))
    for dims in (tuple(map(str, array.dims[-2:])) for array in maps if dim in array.dims[-2:]):
        return Places.of(dataset, dims if dims[0] == dim else dims[::-1])
    return None


def interpolated(array: xr.Variable, dim: str, centre: str, places: np.ndarray) -> xr.Variable:
    """The array at `places` along `dim`, which becomes the axis `centre`."""
    renamed = with_dims(array, [centre if d == dim else d for d in array.dims])
    if not (places % 1).any() and len(places) == array.sizes[dim]:
        return renamed
    attrs = {key: value for key, value in array.attrs.items() if key != "stagger"}
    sizes = {**renamed.sizes, centre: len(places)}
    read = partial(_read_between, renamed, centre, places)
    return derived_variable(read, sizes, np.result_type(array.dtype, np.float32), attrs, renamed)


def _read_between(
    array: xr.Variable, dim: str, places: np.ndarray, key: dict[str, slice]
) -> np.ndarray:
    """Beside a hole, such as a coast, the other face's value stands."""
    places, axis = places[key[dim]], array.get_axis_num(dim)
    block = np.moveaxis(array.isel(key | {dim: slice(None)}).values, axis, -1)
    low, high = (block[..., rounded(places).astype(int)] for rounded in (np.floor, np.ceil))
    between = low * (1 - places % 1) + high * (places % 1)
    return np.moveaxis(np.where(np.isnan(between), np.fmax(low, high), between), -1, axis)
