"""One file's arrays as a single dataset, with whatever is known of them so far."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.grid import Grid
from phaedra_data.core.regridding.mesh import Mesh
from phaedra_data.ingest.formats.tree import Tree

_STEP_WORDS = r"(?:time_?step|step|frame|time|snap(?:shot)?|iter(?:ation)?|cycle|dump|plt|t)"
_NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?)")
_STEP_NUMBER = re.compile(rf"(?:^|[^a-z]){_STEP_WORDS}s?[\W_]?(\d+(?:\.\d+)?)", re.IGNORECASE)


@dataclass(frozen=True)
class Contents:
    """A reader gives the dataset, and a layout fills in the rest.

    Attributes:
        origin: The file, and the group in it where each group is a sample or a time step.
        folder: What holds it and its siblings.
        notes: What was assumed, for `inspect`. `skipped` gives the reason for each array left out.
        periodic: The periodic axes, where the layout knows them.
        bare_labels: Channels are named by their label alone: `rho`, not `data@rho`.
        split: The dataset's own split of this file.
        held_out: How many of the last samples are for validation and for testing.
        parameters: Scalars that the layout declares to be the simulation's parameters.
        tile: Other files may cover other places.
        moves: The grid may follow what it shows, and lie elsewhere in the next file.
        whole_runs: No other file continues its trajectories.
        mesh: The mesh along whose nodes or cells the arrays lie.
        own_grid: The axes that the arrays have, if they are described on another grid.
    """

    origin: str
    dataset: xr.Dataset
    folder: str = ""
    layout: str | None = None
    notes: tuple[str, ...] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
    periodic: set[str] | None = None
    bare_labels: bool = False
    split: str | None = None
    held_out: tuple[int, int] | None = None
    parameters: list[str] = field(default_factory=list)
    tile: bool = False
    moves: bool = False
    whole_runs: bool = False
    mesh: Mesh | None = None
    own_grid: Grid | None = None

    def noted(self, note: str) -> "Contents":
        return replace(self, notes=(*self.notes, note))

    def skipping(self, reasons: Mapping[str, str]) -> "Contents":
        """The first reason that was found for an array stays."""
        return replace(self, skipped={**reasons, **self.skipped})


def step_number(name: str) -> float | None:
    """The 40 of `step_0040`, `t40` or `snapshots/40`."""
    # The T of 20240601T1250 is part of a date.
    numbers = _STEP_NUMBER.findall(re.sub(r"(\d{4}-?\d\d-?\d\d)T", r"\1", name))
    return float(numbers[-1]) if numbers else None


def flatten(tree: Tree) -> xr.Dataset:
    """Names arrays and attributes by their paths. An axis that clashes with another is renamed."""
    flat = xr.Dataset()
    for path, group in tree.items():
        prefix = f"{path}/" if path.strip() else ""
        for name in [*group.sizes, *(c for c in group.coords if c not in group.sizes)]:
            if _clashes(flat, group, name):
                group = group.rename({name: _unused(str(name), flat, group)})
        names = {n: _unused(f"{prefix}{n}", flat) for n in group.data_vars}
        flat = flat.assign_coords(group.coords.variables)
        flat = flat.assign({new: group.variables[old] for old, new in names.items()})
        flat.attrs = flat.attrs | {f"{prefix}{key}": value for key, value in group.attrs.items()}
    return flat


def _clashes(flat: xr.Dataset, group: xr.Dataset, name: Any) -> bool:
    if name in flat.coords and name in group.coords:
        return not flat.variables[name].equals(group.variables[name])
    return name in flat.sizes and flat.sizes[name] != group.sizes.get(name)


def _unused(name: str, *datasets: xr.Dataset) -> str:
    taken = {str(key) for dataset in datasets for key in (*dataset.variables, *dataset.sizes)}
    return next(
        n for n in (name, *(f"{name}_{i}" for i in range(2, len(taken) + 3))) if n not in taken
    )


def split_numbered(tree: Tree) -> dict[str, Tree]:
    """One tree for each of a file's numbered groups (`0000`, `step_10`), or else the whole tree.

    Numbered arrays count too, if they are named as time steps (`u/0001`, `u_t10`).
    """
    members: dict[str, Tree] = defaultdict(dict)
    shared: Tree = {}
    for path, group in tree.items():
        parts = path.split("/")
        at = next((i for i, part in enumerate(parts) if _NUMBERED.fullmatch(part)), None)
        if at is not None:
            members["/".join(parts[: at + 1])]["/".join(parts[at + 1 :])] = group
            continue
        steps = {
            str(n): _step_of_array(path, str(n)) for n, v in group.data_vars.items() if v.ndim > 1
        }
        numbered = {name: step for name, step in steps.items() if step}
        shared[path] = group.drop_vars(numbered)
        for name, (member, variable) in numbered.items():
            root = members[member].setdefault("", xr.Dataset())
            root[variable] = group.variables[name]
            root.attrs |= {k: v for k, v in group[name].attrs.items() if k.lower() in ("t", "time")}
    kinds = {(re.sub(r"[\d.]+$", "", key), _structure(member)) for key, member in members.items()}
    if len(members) < 2 or len(kinds) > 1:
        return {"": tree}
    return {key: _beside(shared, member) for key, member in members.items()}


def _step_of_array(group: str, name: str) -> tuple[str, str] | None:
    """The step that an array belongs to, and the variable's name without it."""
    if name.isdigit():
        return (f"step_{name}", group) if group else (f"sample_{name}", "data")
    match = _STEP_NUMBER.search(name)
    # t2 and t850 are temperatures; t_2, t0002 and u_t2 are steps.
    if match is None or match.end() < len(name) or re.fullmatch(r"[tT][1-9]\d*", name):
        return None
    return f"step_{match[1]}", f"{group}/{name[: match.start()]}".strip("/") or "data"


def _structure(tree: Tree) -> frozenset[Any]:
    """The arrays' names and shapes, but for the first of three or more axes, which may be time."""
    arrays = ((path, n, v) for path, group in tree.items() for n, v in group.data_vars.items())
    return frozenset((path, n, v.shape[v.ndim > 2 :]) for path, n, v in arrays if v.ndim > 1)


def _beside(shared: Tree, member: Tree) -> Tree:
    """The member's root replaces the file's, and inherits its arrays and attributes."""
    root, inner = shared.get("", xr.Dataset()), member.get("", xr.Dataset())
    merged = root.drop_vars(inner.variables, errors="ignore").assign_coords(inner.coords.variables)
    merged = merged.assign(inner.data_vars.variables).assign_attrs(inner.attrs)
    return shared | member | {"": merged}


def scalar(dataset: xr.Dataset, name: str) -> float | None:
    """The number in an attribute, or in an array with one element."""
    if name in dataset.variables and dataset[name].size != 1:
        return None
    value = np.ravel(dataset[name].values if name in dataset.variables else dataset.attrs[name])
    try:
        return float(value[0]) if len(value) == 1 else None
    except (TypeError, ValueError):
        return None
