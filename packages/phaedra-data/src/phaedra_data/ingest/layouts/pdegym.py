"""PDEgym (Poseidon): as downloaded in chunks, assembled, or with one variable for each field."""

from pathlib import Path

from phaedra_data.ingest.axes.unnamed import renamed_axes
from phaedra_data.ingest.contents import Contents

_FLOW = ("sample", "time", "channel", "x", "y")
_LABELS = {
    ("data", 5): ["rho", "u", "v", "p", "E"],
    ("velocity", 3): ["u", "v", "tracer"],
    ("velocity", 2): ["u", "v"],
    ("solution", 2): ["mask", "rho"],
}
_VALIDATION, _FEWER_VALIDATION, _TEST = 120, 60, 240


def pdegym(contents: Contents) -> str | None:
    dataset = contents.dataset
    names, dims = {str(name) for name in dataset}, {array.dims for array in dataset.values()}
    chunked_flow = names in ({"data"}, {"velocity"}) and dims == {_FLOW}
    split_flow = names <= {*_LABELS["data", 5]} and dims == {("member", "time", "x", "y")}
    poisson = names == {"source", "solution"} and dims == {("sample", "x", "y")}
    series = names - {"c"} == {"solution"} and ("sample", "time", "x", "y") in dims
    airfoil = names == {"solution"} and dataset["solution"].shape[1:-2] == (2,) and not series
    if airfoil and ("sample" in dataset.sizes or Path(contents.origin).stem == "SE-AF"):
        dataset = renamed_axes(dataset, {"solution": ("sample", "channel", "x", "y")})
    elif not (chunked_flow or split_flow or poisson or series):
        return None
    periodic, validation = chunked_flow or split_flow, _FEWER_VALIDATION if series else _VALIDATION
    labels = _LABELS.get((min(names), dataset.sizes.get("channel", 0)))
    if "channel" in dataset.sizes and labels is None:
        return None
    if labels and dataset["channel"].dtype.kind in "iuf":
        dataset = dataset.assign_coords(channel=labels)
    contents.dataset, contents.bare_labels, contents.held_out = dataset, True, (validation, _TEST)
    if periodic and "boundary" not in dataset.attrs:
        contents.periodic = {"x", "y"}
    return "PDEgym"
