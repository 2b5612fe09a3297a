"""From files to `Contents` with named axes and decoded values: one a file or numbered group."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find, natural_order
from phaedra_data.core.times import with_dates
from phaedra_data.ingest.axes.unnamed import name_axes
from phaedra_data.ingest.contents import Contents, flatten, scalar, split_numbered, step_number
from phaedra_data.ingest.formats import read_tree, reading
from phaedra_data.ingest.formats.tree import NAMELESS
from phaedra_data.ingest.layouts import recognise
from phaedra_data.ingest.options import ReadOptions

_TIME_NAMES = ("valid_time", "time", "t", "sim_time", "simulation_time", "current_time")


def load_contents(files: Sequence[Path], options: ReadOptions) -> list[Contents]:
    stems, found = Counter(_stem(file) for file in files), []
    for file in files:
        with reading(file):
            members = split_numbered(read_tree(file))
            for key in sorted(members, key=natural_order):
                dataset = flatten(members[key])
                if NAMELESS in dataset:
                    dataset = dataset.rename_vars({NAMELESS: _array_name(file, stems, options)})
                origin, folder = (f"{file}/{key}", file) if key else (file, file.parent)
                found.append(Contents(str(origin), dataset, str(folder)))
    return found


def _stem(file: Path) -> str:
    """The `u` of u_0001.npy and of u_step10.npy."""
    return re.sub(r"([\W_]+(step|frame|run|t))?[\W_]*[\d.]+$", "", file.stem) or "data"


def _array_name(file: Path, stems: Counter[str], options: ReadOptions) -> str:
    """u.npy and v.npy are two variables, and run_1.npy and run_2.npy are one."""
    if options.join != "auto" and max(stems.values()) == 1:
        return "data"
    return _stem(file) if stems[_stem(file)] > 1 else file.stem


def prepare(contents: Contents, options: ReadOptions) -> Contents:
    contents = replace(contents, dataset=_decoded(contents.dataset))
    if not options.dims:
        recognise(contents)
    known = [str(name) for name in (*contents.dataset.variables, *contents.dataset.sizes)]
    renames = {old: new for typed, new in options.rename.items() if (old := find(typed, known))}
    if taken := (set(known) - set(renames)) & set(renames.values()):
        raise DataError(
            f"$rename gives the name {taken.pop()}, which is in use. Choose another.", rename=...
        )
    return name_axes(replace(contents, dataset=contents.dataset.rename(renames)), options)


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    """Unpacks integers, turns fill values into NaN, and attaches the fields' coordinates."""
    with warnings.catch_warnings(action="ignore"):
        decoded = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
    # Not decode_coords="all": it would take a surface pressure named in formula_terms as well.
    links = (
        v.attrs.get(key) for v in decoded.variables.values() for key in ("bounds", "grid_mapping")
    )
    return with_dates(decoded.set_coords([n for n in links if isinstance(n, str) and n in decoded]))


def snapshot_time(contents: Contents) -> tuple[str, xr.Variable] | None:
    """The time of a file without a time axis: a scalar, an attribute, or a step in its name."""
    dataset = contents.dataset
    names = {str(key).lower(): str(key) for key in (*dataset.attrs, *dataset.variables)}
    for name in (names[name] for name in _TIME_NAMES if name in names):
        if name in dataset.variables and dataset[name].ndim == 0:
            return name, dataset.variables[name]
        if (number := scalar(dataset, name)) is not None:
            return "time", xr.Variable((), number)
    path = Path(contents.origin)
    number = step_number(f"{path.parent.name}/{path.name}" if path.stem.isdigit() else path.name)
    return None if number is None else ("time", xr.Variable((), number))
