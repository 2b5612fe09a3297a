"""PDEBench: HDF5 without axis names."""

from phaedra_data.ingest.axes.unnamed import is_unnamed, renamed_axes
from phaedra_data.ingest.contents import Contents

_SERIES, _PLANE = ("sample", "time", "x", "y"), ("sample", "x", "y")
_LAYOUTS: list[dict[str, tuple[str, ...]]] = [
    dict.fromkeys(("density", "pressure", "Vx", "Vy"), _SERIES),
    {"nu": _PLANE, "tensor": ("sample", "channel", "x", "y")},
    {
        "velocity": (*_SERIES, "component"),
        "particles": (*_SERIES, "channel"),
        "force": (*_PLANE, "component"),
    },
    {
        "data": ("time", "x", "y", "channel"),
        "grid/x": ("x",),
        "grid/y": ("y",),
        "grid/t": ("time",),
    },
]
_COORDINATES = {
    "x": ["x-coordinate", "grid/x"],
    "y": ["y-coordinate", "grid/y"],
    "time": ["t-coordinate", "grid/t", "t"],
}


def pdebench(contents: Contents) -> str | None:
    arrays = contents.dataset.variables

    def fits(name: str, dims: tuple[str, ...]) -> bool:
        return name in arrays and arrays[name].ndim == len(dims) and is_unnamed(arrays[name])

    layout = next((found for found in _LAYOUTS if all(map(fits, found, found.values()))), None)
    if layout is None:
        return None
    dataset = renamed_axes(contents.dataset, layout)
    for dim, names in _COORDINATES.items():
        for name in (name for name in names if name in arrays and dim in dataset.sizes):
            # `t` has a row for each sample, and `t-coordinate` one entry too many.
            values = arrays[name].values.reshape(-1, arrays[name].shape[-1])[0]
            dataset = dataset.drop_vars(name).assign_coords({dim: values[: dataset.sizes[dim]]})
    if dataset.sizes.get("component") == 2:
        dataset = dataset.assign_coords(component=["x", "y"])
    if "Vx" in layout and "periodic" in contents.origin.lower():
        contents.periodic = {"x", "y"}
    contents.dataset = dataset
    return "PDEBench"
