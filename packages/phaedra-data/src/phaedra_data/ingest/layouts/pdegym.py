"""PDEgym (Poseidon): as downloaded in chunks, assembled, or with one variable for each field.

Its arrays have common names, and it brings a licence and a split. So a file must also have one of
its names, or else its exact size and nothing that says it is something else.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_data.core.errors import Remark
from phaedra_data.core.names import natural_order
from phaedra_data.ingest.axes.unnamed import renamed_axes
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree, derived_variable

NAME = "PDEgym"
_SIDE, _FRAMES = 128, (11, 15, 20, 21)
_SET = re.compile(
    r"(?:^|/|--)(?:CE-(?:RP|CRP|KH|Gauss|RPUI|RM)|NS-(?:Sines|Gauss|PwC|BB|SL|SVS)|FNS-KF|GCE-RT"
    r"|Wave-(?:Gauss|Layer)|ACE|SE-AF|Poisson-Gauss|(?:CEU|IEU|INS)_2D_\w+)(?:/|\.\w+$)"
)
_CHUNK = re.compile(r"(data|velocity|solution|source|c)_\d+")
_PLANE, _SERIES = ("sample", "x", "y"), ("sample", "time", "x", "y")
_FLOW, _AIRFOIL = ("sample", "time", "channel", "x", "y"), ("sample", "channel", "x", "y")
_LABELS = {
    ("data", 5): ["rho", "u", "v", "p", "E"],
    ("velocity", 3): ["u", "v", "tracer"],
    ("velocity", 2): ["u", "v"],
    ("solution", 2): ["u", "v"],
    ("solution", 5): ["rho", "u", "v", "p", "tracer"],
    ("solution", 6): ["rho", "u", "v", "p", "tracer", "potential"],
}
# How many of the last samples are for validation and for testing.
_USUAL, _OF_SCALAR_SERIES, _OF_SMALL_SETS, _OF_HELMHOLTZ = (
    (120, 240),
    (60, 240),
    (100, 130),
    (128, 512),
)
_BY_SIZE = Remark(
    "It is taken for PDEgym's, and so for non-commercial, by its arrays and their sizes. If it is "
    "your own, give it a title or a license attribute."
)


def pdegym(contents: Contents) -> Contents | None:
    dataset = contents.dataset
    fields = {str(n): array for n, array in dataset.data_vars.variables.items() if array.ndim > 2}
    stated = {str(key).lower(): str(value) for key, value in dataset.attrs.items()}
    licence = stated.get("license", stated.get("licence", "nc"))
    if not fields or not re.search(r"\bnc\b|non.?commercial", licence, re.IGNORECASE):
        return None
    lead = max(fields, key=lambda name: fields[name].ndim)
    if (dims := _axes(set(fields), fields[lead])) is None:
        return None
    count = fields[lead].shape[dims.index("channel")] if "channel" in dims else 0
    labels = ["mask", "rho"] if dims == _AIRFOIL else _LABELS.get((lead, count))
    usual_axes = fields[lead].dims == dims
    shape = fields[lead].shape
    plausible = usual_axes and shape[-2] == shape[-1] and "title" not in stated
    chunk = plausible and lead in ("data", "velocity") and _is_chunk(contents)
    named = chunk or _SET.search(Path(contents.origin).as_posix())
    sized = plausible and shape[-1] == _SIDE and ("time" not in dims or shape[1] in _FRAMES)
    if (count and not labels) or not (named or sized):
        return None
    if not usual_axes:
        dataset = renamed_axes(
            dataset, {n: dims if v.ndim == len(dims) else _PLANE for n, v in fields.items()}
        )
    if labels and dataset["channel"].dtype.kind in "iuf":
        dataset = dataset.assign_coords(channel=labels)
    periodic = (dims == _FLOW or dims[0] == "member") and "boundary" not in stated
    small = lead == "solution" and count > 2
    known = replace(
        contents,
        dataset=dataset,
        layout=NAME,
        bare_labels=True,
        held_out=_OF_SCALAR_SERIES if dims == _SERIES else _OF_SMALL_SETS if small else _USUAL,
        periodic={"x", "y"} if periodic else None,
        whole_runs=True,
    )
    return known if named else known.noted(_BY_SIZE)


def _axes(names: set[str], lead: xr.Variable) -> tuple[str, ...] | None:
    """Those of the largest array, if a set has arrays of these names."""
    if names <= {*_LABELS["data", 5]} and lead.dims == ("member", "time", "x", "y"):
        return "member", "time", "x", "y"
    if lead.ndim == 5 and names in ({"data"}, {"velocity"}, {"solution"}):
        return _FLOW
    if lead.ndim == 4 and names == {"solution"} and lead.shape[1] == 2 and lead.dims[1] != "time":
        return _AIRFOIL
    if lead.ndim == 4 and names - {"c"} == {"solution"}:
        return _SERIES
    return _PLANE if lead.ndim == 3 and names in ({"source", "solution"}, {"c"}) else None


def helmholtz(tree: Tree) -> Contents | None:
    """A group for each sample, with the wave number `a`, the boundary value `bc` and `u`."""
    first = tree.get("Sample_0", xr.Dataset())
    if set(first.data_vars) != {"a", "bc", "u"} or first["u"].shape != (_SIDE, _SIDE):
        return None
    if {"title", "license", "licence"} & {str(key).lower() for key in tree[""].attrs}:
        return None
    samples = [tree[key] for key in sorted(tree, key=natural_order) if key.startswith("Sample_")]
    sizes = {"sample": len(samples), "x": _SIDE, "y": _SIDE}
    dataset = xr.Dataset({"bc": ("sample", [group["bc"].values.item() for group in samples])})
    for name in "au":
        arrays = [group.variables[name] for group in samples]
        dataset[name] = derived_variable(partial(_stacked, arrays), sizes, arrays[0].dtype)
    return Contents("", dataset, layout=NAME, held_out=_OF_HELMHOLTZ, parameters=["bc"])


def _stacked(arrays: list[xr.Variable], key: dict[str, slice]) -> np.ndarray:
    return np.stack([array[key["x"], key["y"]].values for array in arrays[key["sample"]]])


def repeated_files(found: Sequence[Contents]) -> dict[str, str]:
    """The makers' script leaves the chunks beside what it assembled. The fuller form is read."""
    repeated: dict[str, str] = {}
    for whole in (c for c in found if c.layout == NAME and not _is_chunk(c)):
        chunks = [c for c in found if c.folder == whole.folder and _is_chunk(c)]
        chunks = [c for c in chunks if set(c.dataset.data_vars) <= set(whole.dataset.data_vars)]
        counts = Counter[object]()
        for chunk in chunks:
            counts.update({name: v.shape[0] for name, v in chunk.dataset.items() if v.ndim > 2})
        if any(count > whole.dataset[name].shape[0] for name, count in counts.items()):
            repeated[whole.origin] = Remark(
                "it was assembled from chunks beside it, which hold more"
            )
        else:
            reason = Remark(f"it repeats trajectories of the assembled {Path(whole.origin).name}")
            repeated |= {chunk.origin: reason for chunk in chunks}
    return repeated


def _is_chunk(contents: Contents) -> bool:
    return bool(_CHUNK.fullmatch(Path(contents.origin).stem))
