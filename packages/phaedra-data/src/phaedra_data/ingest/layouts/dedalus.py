"""Dedalus's analysis files: `tasks` whose axes have labels, except those of the components."""

import numpy as np
import xarray as xr

from phaedra_data.core.names import component_name
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.hdf5 import AXIS_SCALES
from phaedra_data.ingest.formats.tree import Tree, left_out, with_dims


def dedalus(tree: Tree) -> Contents | None:
    if "tasks" not in tree or "sim_time" not in tree.get("scales", xr.Dataset()).variables:
        return None
    dataset = xr.Dataset(coords={"time": tree["scales"]["sim_time"].values}, attrs=tree[""].attrs)
    for name, task in tree["tasks"].data_vars.variables.items():
        if not np.all(task.attrs.get("grid_space", True)):
            reason = "it holds spectral coefficients; write it with layout='g'"
            dataset[f"tasks/{name}"] = left_out(reason)
            continue
        dims, space, inner = ["time"], [], []
        for i, (label, scale) in enumerate(task.encoding[AXIS_SCALES][1:], 1):
            size = task.shape[i]
            # Tasks may be written at different resolutions.
            dim = label if dataset.sizes.get(label, size) == size else f"{label}_{size}"
            dims.append(dim if label and size > 1 else f"axis_{i}")
            if not label and size > 1:
                inner.append(dims[-1])
            elif size > 1:
                space.append(label)
                group, _, leaf = scale.rpartition("/")
                dataset.coords.update({dim: np.ravel(tree[group][leaf].values)} if scale else {})
        task = with_dims(task, dims).squeeze(
            [d for d, n in zip(dims[1:], task.shape[1:], strict=True) if n == 1]
        )
        task.attrs = {}
        counts = [task.sizes[dim] for dim in inner]
        directions = (
            space if set(counts) == {len(space)} else list(map(str, range(max(counts, default=0))))
        )
        for index in np.ndindex(*counts):
            component = task.isel(dict(zip(inner, index, strict=True)))
            dataset[component_name(f"tasks/{name}", index, directions)] = component
    return Contents("", dataset, layout="Dedalus")
