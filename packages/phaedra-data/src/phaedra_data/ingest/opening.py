"""`open_source`: from files or a dataset in memory to a `Source`."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError, DataWarning, Remark
from phaedra_data.core.limits import MAX_FRAME_POINTS
from phaedra_data.core.names import find, listing, require
from phaedra_data.core.source import Source
from phaedra_data.ingest.axes.roles import NOT_ASKED_FOR
from phaedra_data.ingest.combine.concatenate import join
from phaedra_data.ingest.combine.file_reader import Joined
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.describe.one_file import Part, describe
from phaedra_data.ingest.describe.prepare import load_contents, prepare
from phaedra_data.ingest.formats import reading
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.paths import list_files, short_names, stamp_of
from phaedra_data.ingest.select.frames import subset

SourceLike = str | Path | Sequence[str | Path] | xr.Dataset | xr.DataArray
STRETCH_WARNED = 1.05
_FOLDER_SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "validation"
)


def open_source(data: SourceLike, **options: Any) -> Source:
    """Opens files, folders, `hf://` paths or an xarray dataset, and reads no field yet.

    The keywords are the fields of `ReadOptions`, and match the command line's reading flags.
    """
    chosen = ReadOptions(**options)
    found, parts, files = _describe_files(data, chosen)
    return _assemble(found, parts, files, chosen)


def open_sources(data: SourceLike, **options: Any) -> list[Source]:
    """Like `open_source`, but unrelated datasets come back apart, each to get its own statistics.

    Files are unrelated if they differ in title or grid size, or have some variables in common
    but not the same channels.
    """
    chosen = ReadOptions(**options)
    found, parts, files = _describe_files(data, chosen)
    # A grey image and a colour one have no channel in common, but they share a variable.
    kinds = {
        frozenset([*part.description.channel_names, *part.description.variables]) for part in parts
    }
    overlap = sum(map(len, kinds)) > len(frozenset().union(*kinds))
    groups = defaultdict(list)
    for part in parts:
        own = part.description
        channels = frozenset(own.channel_names) if overlap else None
        groups[str(own.coordinates.attrs.get("title")), frozenset(own.grid.size), channels].append(
            part
        )
    return [_assemble(found, group, files, chosen) for group in groups.values()]


def _describe_files(
    data: SourceLike, options: ReadOptions
) -> tuple[list[Contents], list[Part], list[Path]]:
    if isinstance(data, Mapping) and not isinstance(data, xr.Dataset):
        raise DataError(
            "A dict does not say what its arrays' axes are. Make it a dataset, such as "
            'xarray.Dataset({"u": (("time", "x", "y"), u)}).'
        )
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "data")
    if isinstance(data, xr.Dataset):
        files, loaded = [], [Contents("the dataset", data)]
    else:
        files = list_files([data] if isinstance(data, str | Path) else data)
        loaded = load_contents(files, options)
    found, described = [], []
    for contents in loaded:
        with reading(contents.origin):
            contents, description = describe(prepare(contents, options), options)
        found.append(contents)
        described += [Part(contents, description)] if description else []
    parts = _wanted_channels(described, found, options)
    _check_renames(parts, options)
    used = {id(part.contents) for part in parts}
    unused = Remark("the file holds no field to read")
    return [c if id(c) in used else c.skipping({c.origin: unused}) for c in found], parts, files


def _assemble(
    found: list[Contents], parts: list[Part], files: list[Path], options: ReadOptions
) -> Source:
    joined = join(parts, options.join)
    joined = subset(Joined(_with_own_splits(joined.description, parts), joined.read), options)
    description = _with_roles(joined.description, options)
    description = replace(description, origins=short_names(description.origins))
    _check(description, options)
    skipped = {name: why for contents in found for name, why in contents.skipped.items()}
    notes = tuple({note: None for contents in found for note in contents.notes})
    return Source(
        description,
        joined.read,
        options.hole_value,
        stamp_of(files),
        parts[0].contents.layout,
        notes,
        skipped,
        tuple(files),
    )


def _wanted_channels(parts: list[Part], found: list[Contents], options: ReadOptions) -> list[Part]:
    """Applies --rename and --variables to channels, whose names exist only now."""
    for i, part in enumerate(parts):
        names = part.description.channel_names
        renames = {find(old, names): new for old, new in options.rename.items()}
        renamed = [replace(c, name=renames.get(c.name, c.name)) for c in part.description.channels]
        parts[i] = Part(part.contents, replace(part.description, channels=tuple(renamed)))
    skipped = {name: why for contents in found for name, why in contents.skipped.items()}
    if not parts:
        reasons = [text for n, why in list(skipped.items())[:5] for text in (f" {n}: ", why, ".")]
        raise DataError(f"{found[0].origin} holds no {options.rank}-D field.").followed_by(*reasons)
    if not options.variables:
        return parts
    known = {
        n: None for p in parts for n in (*p.description.variables, *p.description.channel_names)
    }
    for typed in options.variables:
        if not find(typed, known) and (name := find(typed, skipped)):
            raise DataError(f"{name} cannot be read: ").followed_by(skipped[name], ".")
    known |= {name: None for name, why in skipped.items() if why is NOT_ASKED_FOR}
    asked = [require(typed, known, "variable") for typed in options.variables]
    asked += (
        [require(options.mask_variable, known, "mask variable")] if options.mask_variable else []
    )
    for i, part in enumerate(parts):
        old = part.description
        channels = tuple(c for c in old.channels if c.name in asked or c.variable in asked)
        variables = {c.variable: old.variables[c.variable] for c in channels}
        parts[i] = Part(part.contents, replace(old, channels=channels, variables=variables))
    return [part for part in parts if part.description.channels]


def _check_renames(parts: list[Part], options: ReadOptions) -> None:
    names = {
        str(name)
        for part in parts
        for name in (
            *part.contents.dataset.variables,
            *part.contents.dataset.sizes,
            *part.description.channel_names,
        )
    }
    for old, new in options.rename.items():
        if new not in names:
            require(old, sorted(names), "name to rename")


def _with_own_splits(description: Description, parts: list[Part]) -> Description:
    """The layout's held-out samples, the authors' ranges, or train, valid and test folders."""
    count, held_out = (
        len(description.lengths),
        next(filter(None, (p.contents.held_out for p in parts)), None),
    )
    folders = {part.contents.origin: Path(part.contents.folder).name.lower() for part in parts}
    by_folder = [_FOLDER_SPLITS.get(folders[origin], "") for origin in description.origins]
    if held_out and count > sum(held_out):
        splits = (
            ["train"] * (count - sum(held_out))
            + ["validation"] * held_out[0]
            + ["test"] * held_out[1]
        )
        return replace(description, own_splits=tuple(splits))
    ranges = [
        str(description.coordinates.attrs.get(f"split_{key}_range")) for key in ("val", "test")
    ]
    if len(parts) == 1 and all(re.fullmatch(r"\d+:\d+", text) for text in ranges):
        validation, test = (range(*map(int, text.split(":"))) for text in ranges)
        splits = [
            "test" if i in test else "validation" if i in validation else "train"
            for i in range(count)
        ]
        return replace(description, own_splits=tuple(splits))
    if "train" in by_folder and all(by_folder):
        return replace(description, own_splits=tuple(by_folder))
    return description


def _with_roles(description: Description, options: ReadOptions) -> Description:
    """Applies --mask, --non-negative and --periodic."""
    variables, channels, grid = dict(description.variables), description.channels, description.grid
    names = dict.fromkeys([*variables, *description.channel_names])
    mask = options.mask_variable and require(options.mask_variable, names, "mask variable")
    for typed in options.non_negative:
        name = require(typed, names, "variable")
        channels = tuple(
            replace(c, non_negative=True) if name in (c.name, c.variable) else c for c in channels
        )
    if options.periodic is not None:
        typed_axes = (
            grid.dims[: grid.rank * options.periodic]
            if isinstance(options.periodic, bool)
            else options.periodic
        )
        wrapping = {require(typed, grid.dims, "spatial axis") for typed in typed_axes}
        grid = replace(grid, axes=tuple(replace(a, periodic=a.name in wrapping) for a in grid.axes))
    return replace(
        description,
        channels=tuple(c for c in channels if mask not in (c.name, c.variable)),
        masks=tuple(c for c in channels if mask in (c.name, c.variable)),
        grid=grid,
    )


def _check(description: Description, options: ReadOptions) -> None:
    if not description.channels:
        raise DataError(
            "Only the mask is left to read. Add a field, with $variables.", variables=...
        )
    for typed in options.select:
        require(typed, {d: None for v in description.variables.values() for d in v.dims}, "axis")
    if lacking := [name for name in options.parameters if name not in description.parameters]:
        scalars = [*description.coordinates.data_vars, *description.coordinates.attrs]
        raise DataError(
            f"There is no parameter {lacking[0]!r}. Use one of: {listing(scalars, 30) or '(none)'}."
        )
    if description.frame_points > MAX_FRAME_POINTS:
        raise DataError(
            f"A frame has {description.frame_points:,} points over all channels, and the limit is "
            f"{MAX_FRAME_POINTS:,}. Choose fewer, with $variables or $select.",
            variables=...,
            select=...,
        )
    for axis in description.grid.axes:
        if axis.stretch > STRETCH_WARNED:
            message = (
                f"The grid is stretched: the spacing of {axis.name} varies "
                f"{axis.stretch:.3g}-fold. Points are treated as evenly spaced, in tokens and in "
                "scores."
            )
            warnings.warn(DataWarning(message), stacklevel=3)
    broken = (
        (i, frames) for i in range(len(description.lengths)) if (frames := description.breaks(i))
    )
    if first := next(broken, None):
        message = (
            f"Times are uneven or repeated at frames {listing(first[1])} of "
            f"{description.origins[first[0]]}. No training window crosses those."
        )
        warnings.warn(DataWarning(message), stacklevel=3)
