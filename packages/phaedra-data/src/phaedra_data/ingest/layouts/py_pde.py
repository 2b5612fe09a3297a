"""py-pde's storage and field files, whose attributes describe the fields and the grid in JSON."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.names import component_name
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree, with_dims

_ORDERS = {"ScalarField": 0, "VectorField": 1, "Tensor2Field": 2}
# The directions of a vector, of which the first are the grid's axes.
_DIRECTIONS = {
    "PolarSymGrid": ("r", "phi"),
    "SphericalSymGrid": ("r", "theta", "phi"),
    "CylindricalSymGrid": ("r", "z", "phi"),
}


def py_pde(tree: Tree) -> Contents | None:
    root = tree.get("", xr.Dataset())
    if "field_attributes" in root.attrs and {"data", "times"} <= set(root.variables):
        whole = _parsed(json.loads(root.attrs["field_attributes"]))
        members = [_parsed(member) for member in whole.get("fields", ())] or [whole]
        # The arrays grow in steps, so their end may not have been written.
        written = slice(int(root.attrs.get("data_length", root["times"].size)))
        arrays, times = [root.variables["data"][written]], {"time": root["times"].values[written]}
    elif arrays := [v for v in root.variables.values() if {"class", "grid"} <= set(v.attrs)]:
        members, times = [_parsed(array.attrs) for array in arrays], {}
    else:
        return None
    grid = members[0]["grid"]
    directions = _DIRECTIONS.get(grid["class"], "xyz"[: len(grid["shape"])])
    space = list(directions[: len(grid["shape"])])
    names = [
        component_name(_label(member, i, len(members)), index, directions)
        for i, member in enumerate(members)
        for index in np.ndindex((len(directions),) * _ORDERS[member["class"]])
    ]
    fields = []
    for array in arrays:
        inner = [f"axis_{i}" for i in range(array.ndim - len(times) - len(space))]
        array = with_dims(array, [*times, *inner, *space])
        array.attrs = {}
        places = np.ndindex(*(array.sizes[dim] for dim in inner))
        fields += [array.isel(dict(zip(inner, place, strict=True))) for place in places]
    bounds = zip(space, grid["shape"], grid.get("bounds", ()), strict=False)
    axes = {dim: a + (b - a) * (np.arange(n) + 0.5) / n for dim, n, (a, b) in bounds}
    wraps = grid.get("periodic", [False, grid.get("periodic_z", False)])
    periodic = {dim for dim, flag in zip(space, wraps, strict=False) if flag}
    dataset = xr.Dataset(dict(zip(names, fields, strict=True)), times | axes)
    return Contents("", dataset, layout="py-pde", periodic=periodic)


def _parsed(attributes: Mapping[str, str]) -> dict[str, Any]:
    return {key: json.loads(text) for key, text in attributes.items()}


def _label(member: Mapping[str, Any], position: int, count: int) -> str:
    return member.get("label") or ("data" if count == 1 else f"field_{position}")
