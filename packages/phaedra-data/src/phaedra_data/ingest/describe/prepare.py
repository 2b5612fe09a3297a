"""From files to `Contents` with named axes and decoded values: one a file or numbered group."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find, natural_order
from phaedra_data.ingest.axes.roles import axis_roles
from phaedra_data.ingest.axes.unnamed import name_axes
from phaedra_data.ingest.contents import Contents, flatten, split_numbered
from phaedra_data.ingest.describe.timing import with_time_coordinates
from phaedra_data.ingest.describe.values import decoded
from phaedra_data.ingest.formats import read_tree, reading
from phaedra_data.ingest.formats.tree import NAMELESS, within_limits
from phaedra_data.ingest.layouts import recognise, recognise_groups
from phaedra_data.ingest.layouts.meshes import WITHOUT_ITS_MESH
from phaedra_data.ingest.meshes.solver_files import XDMF, mesh_format
from phaedra_data.ingest.meshes.solver_output import read_mesh
from phaedra_data.ingest.meshes.xdmf import read_xdmf
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.paths import Listing


def load_contents(listing: Listing, options: ReadOptions) -> Iterator[Contents]:
    """One file after another, so that each is described while it is still open."""
    stems = Counter(_stem(file) for file in listing.files)
    for file in listing.files:
        with reading(file):
            found = _contents_of(file, _array_name(file, stems, options), options)
        if file in listing.times:
            time, run = listing.times[file]
            found = [replace(c, dataset=c.dataset.assign(time=time), folder=run) for c in found]
        yield from found


def _contents_of(file: Path, array_name: str, options: ReadOptions) -> list[Contents]:
    if kind := mesh_format(file):
        return read_xdmf(file) if kind == XDMF else [read_mesh(file, kind)]
    tree = {path: within_limits(group) for path, group in read_tree(file).items()}
    if known := recognise_groups(tree, options):
        return [replace(known, origin=str(file), folder=str(file.parent))]
    members, found = split_numbered(tree), []
    for key in sorted(members, key=natural_order):
        dataset = flatten(members[key])
        dataset = dataset.rename_vars({NAMELESS: array_name}) if NAMELESS in dataset else dataset
        origin, folder = (f"{file}/{key}", file) if key else (file, file.parent)
        found.append(Contents(str(origin), dataset, str(folder)))
    return found


def _stem(file: Path) -> str:
    """The `u` of u_0001.npy, of u_step10.npy and of u_2024-06-01T1200.npy."""
    stem = re.sub(r"\d{4}-?\d\d-?\d\d[\dT_:.Z-]*$", "0", file.stem)
    return re.sub(r"([\W_]+(step|frame|run|t))?[\W_]*[\d.]+$", "", stem) or "data"


def _array_name(file: Path, stems: Counter[str], options: ReadOptions) -> str:
    """u.npy and v.npy are two variables, and run_1.npy and run_2.npy are one."""
    if options.join != "auto" and max(stems.values()) == 1:
        return "data"
    return _stem(file) if stems[_stem(file)] > 1 else file.stem


def prepare(contents: Contents, options: ReadOptions) -> Contents:
    contents = recognise(replace(contents, dataset=decoded(contents.dataset)), options)
    known = [str(name) for name in (*contents.dataset.variables, *contents.dataset.sizes)]
    renames = {old: new for typed, new in options.rename.items() if (old := find(typed, known))}
    if taken := (set(known) - set(renames)) & set(renames.values()):
        raise DataError(
            f"$rename gives the name {taken.pop()}, which is in use. Choose another.", rename=...
        )
    contents = replace(contents, dataset=contents.dataset.rename(renames))
    if contents.mesh or contents.layout == WITHOUT_ITS_MESH:
        return contents
    contents = name_axes(contents, options)
    roles = axis_roles(contents.dataset, options)
    return replace(contents, dataset=with_time_coordinates(contents.dataset, roles, options.rank))
