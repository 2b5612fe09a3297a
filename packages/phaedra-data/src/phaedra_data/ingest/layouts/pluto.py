"""PLUTO's HDF5 dumps: one step's arrays in `Timestep_N/vars`, beside the mesh."""

import re

import numpy as np
import xarray as xr

from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree, left_out, with_dims
from phaedra_data.ingest.layouts.shared import single


def pluto(tree: Tree) -> Contents | None:
    steps = [path.partition("/")[0] for path in tree if re.fullmatch(r"Timestep_\d+/vars", path)]
    if len(steps) != 1:
        return None
    arrays = tree[f"{steps[0]}/vars"].data_vars.variables
    dataset = xr.Dataset({n: with_dims(v, "zyx"[3 - v.ndim :]) for n, v in arrays.items()})
    for name in tree.get(f"{steps[0]}/stag_vars", ()):
        dataset[name] = left_out("it is on the cell faces; the field at the centres is read")
    mesh = tree.get("cell_coords", xr.Dataset())
    for dim in (str(dim) for dim in dataset.sizes if str(dim).upper() in mesh):
        places = with_dims(mesh.variables[dim.upper()], "zyx"[3 - mesh[dim.upper()].ndim :])
        first, last = (places.isel({d: i for d in places.dims if d != dim}) for i in (0, -1))
        # A polar mesh is given as Cartesian places, which do not label an axis.
        dataset.coords.update({dim: first.values} if np.allclose(first, last) else {})
    if "Time" in tree[steps[0]].attrs:
        dataset.coords["time"] = float(single(tree[steps[0]].attrs["Time"]))
    return Contents("", dataset.squeeze(drop=True), layout="PLUTO")
