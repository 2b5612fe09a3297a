"""`open_source`: from files or a dataset in memory to a `Source`."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from phaedra_data.core.angles import split
from phaedra_data.core.description import DESCRIPTION_FILE, OWN_TIMES, Description
from phaedra_data.core.errors import DataError, DataWarning, Remark, RoutineRemark
from phaedra_data.core.limits import MAX_FRAME_POINTS
from phaedra_data.core.names import listing, require
from phaedra_data.core.source import Source
from phaedra_data.ingest.combine.concatenate import join
from phaedra_data.ingest.combine.dataset_splits import with_published_split
from phaedra_data.ingest.combine.file_reader import Joined
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.describe.boundaries import boundary_remarks, with_boundaries
from phaedra_data.ingest.describe.bounds import with_bounds, without_broken_fractions
from phaedra_data.ingest.describe.directions import direction_remarks, find_directions
from phaedra_data.ingest.describe.one_file import Part, check_frame_count, describe
from phaedra_data.ingest.describe.prepare import load_contents, prepare
from phaedra_data.ingest.describe.sample import Sample
from phaedra_data.ingest.formats import reading
from phaedra_data.ingest.formats.tree import template
from phaedra_data.ingest.layouts.authors_tokens import holds_authors_tokens
from phaedra_data.ingest.layouts.meshes import WITHOUT_ITS_MESH, with_lent_meshes
from phaedra_data.ingest.layouts.pdegym import repeated_files
from phaedra_data.ingest.meshes.describing import as_a_study, describe_lists
from phaedra_data.ingest.options import ReadOptions
from phaedra_data.ingest.paths import Listing, short_names, stamp_of
from phaedra_data.ingest.regrid.plan import Plan
from phaedra_data.ingest.regrid.several_grids import for_each_grid
from phaedra_data.ingest.select.channels import renamed_channels, wanted_channels, with_roles
from phaedra_data.ingest.select.frames import subset
from phaedra_data.ingest.vectors.settling import with_vectors

SourceLike = str | Path | Sequence[str | Path] | xr.Dataset | xr.DataArray


class _Described(NamedTuple):
    listing: Listing
    parts: list[Part]
    skipped: dict[str, str]
    like: Description | None


def open_source(data: SourceLike, **options: Any) -> Source:
    """Opens files, folders, `hf://` paths or an xarray dataset. Fields are read when asked for.

    The keywords are the fields of `ReadOptions`, and match the command line's reading flags.
    """
    chosen = ReadOptions(**options)
    source = _assemble(_describe_files(data, chosen), chosen)
    return replace(source, reopen=partial(open_source, data, **options))


def open_sources(data: SourceLike, **options: Any) -> list[Source]:
    """Like `open_source`, but unrelated datasets come back apart, each to get its own statistics.

    Files are unrelated if they differ in title or grid size, or have some variables in common
    but not the same channels.
    """
    chosen = ReadOptions(**options)
    described = _describe_files(data, chosen)
    descriptions = [part.description for part in described.parts]
    # A grey image and a colour one have no channel in common, but they share a variable.
    kinds = {frozenset([*d.channel_names, *d.variables]) for d in descriptions}
    overlap = sum(map(len, kinds)) > len(frozenset().union(*kinds))
    groups = defaultdict(list)
    for part, description in zip(described.parts, descriptions, strict=True):
        title = str(description.coordinates.attrs.get("title"))
        channels = frozenset(description.channel_names) if overlap else None
        mesh, size = part.contents.mesh, frozenset(description.grid.size)
        grid = None if chosen.regrid else mesh.directions if mesh else size
        groups[title, grid, None if mesh else channels].append(part)
    return [_assemble(described._replace(parts=group), chosen) for group in groups.values()]


def _load(data: SourceLike, options: ReadOptions) -> tuple[Listing, Iterable[Contents]]:
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "data")
    if isinstance(data, xr.Dataset):
        return Listing(), [Contents("the dataset", data)]
    paths = [data] if isinstance(data, str | Path) else data
    if isinstance(paths, Mapping) or hasattr(paths, "shape"):
        raise DataError(
            f"A {type(data).__name__} does not say what the axes of its values are. Make it a "
            'dataset, such as xarray.Dataset({"u": (("time", "x", "y"), u)}).'
        )
    found = Listing.of(paths)
    return found, load_contents(found, options)


def _describe_files(data: SourceLike, options: ReadOptions) -> _Described:
    files, loaded = _load(data, options)
    like, described, meshes = _description_to_follow(options), [], []
    for contents in loaded:
        with reading(contents.origin):
            contents = prepare(contents, options)
            if contents.mesh or contents.layout == WITHOUT_ITS_MESH:
                meshes.append(contents)
            else:
                each = for_each_grid(contents, options) if like else [contents]
                described += [describe(one, options) for one in each]
    meshes, options = as_a_study(with_lent_meshes(meshes, options), options, like)
    for contents in meshes:
        with reading(contents.origin):
            described += describe_lists(contents, options) if contents.mesh else [(contents, None)]
    found = [contents for contents, _ in described]
    parts = [Part(contents, description) for contents, description in described if description]
    skipped = {name: why for contents in found for name, why in contents.skipped.items()}
    if not parts:
        telling = sorted(skipped.items(), key=lambda item: isinstance(item[1], RoutineRemark))
        reasons = [text for name, why in telling[:5] for text in (f" {name}: ", why, ".")]
        raise DataError(f"{found[0].origin} holds no {options.rank}-D field.").followed_by(*reasons)
    repeated = repeated_files(found)
    parts = [part for part in parts if part.contents.origin not in repeated]
    parts = wanted_channels(renamed_channels(parts, options), skipped, options)
    used = {part.contents.origin for part in parts}
    unused = Remark("the file holds no field to read")
    skipped |= {c.origin: unused for c in found if c.origin not in used}
    return _Described(files, parts, files.left_out | skipped | repeated, like)


def _description_to_follow(options: ReadOptions) -> Description | None:
    """That of the data, the store or the model whose grid the option `regrid` names."""
    named = getattr(options.regrid, "description", options.regrid)
    if isinstance(named, Description):
        return named
    if named is None or named is False or (isinstance(named, tuple) and isinstance(named[0], int)):
        return None
    if isinstance(named, str | Path) and (Path(named).expanduser() / DESCRIPTION_FILE).is_file():
        return Description.load(Path(named).expanduser())
    try:
        with warnings.catch_warnings(action="ignore"):
            return open_source(_with_a_field(named), rank=options.rank, vectors="none").description
    except DataError as error:
        raise DataError("$regrid names no grid. ", regrid=...).followed_by(
            Remark(error.message, **error.options)
        ) from error


def _with_a_field(data: Any) -> Any:
    """A dataset of coordinates alone stands for their grid."""
    if isinstance(data, xr.Dataset) and not data.data_vars and data.sizes:
        return data.assign(field=(list(data.sizes), template(tuple(data.sizes.values()), float)))
    return data


def _assemble(described: _Described, options: ReadOptions) -> Source:
    plan = Plan(options, described.like)
    joined, used = join(_in_one_unit(described.parts), options.join, plan.on_one_grid)
    joined = subset(Joined(with_published_split(joined.description, used), joined.read), options)
    description = with_bounds(joined.description, [part.description for part in used], options)
    description = with_roles(description, options)
    description = replace(description, origins=short_names(description.origins))
    _check(description, options)
    _warn_of_times(description)
    unused = {p.contents.origin for p in described.parts} - {p.contents.origin for p in used}
    repeats = dict.fromkeys(sorted(unused), Remark("another file has frames at all its times"))
    source = Source(
        description,
        joined.read,
        options.hole_value,
        stamp_of(described.listing.files),
        layout=next(filter(None, (part.contents.layout for part in used)), None),
        notes=tuple({note: None for part in used for note in part.contents.notes}),
        skipped=described.skipped | repeats,
        files=(*described.listing.files, *described.listing.containers),
    )
    if holds_authors_tokens(description):
        return source
    return _with_physics(plan.settled(_with_angles(source)), joined, options)


def _in_one_unit(parts: list[Part]) -> list[Part]:
    """Every file's parameters take the units that they have in the first."""
    first, converted = parts[0], []
    for part in parts:
        with reading(part.contents.origin):
            same = part.description.with_parameter_units_of(
                first.description, first.contents.origin
            )
        converted.append(replace(part, description=same))
    return converted


def _own_sample(source: Source) -> Sample:
    regridding = source.description.regridding
    return Sample(source, own=bool(regridding and regridding.is_one_grid))


def _with_angles(source: Source) -> Source:
    if not (angles := find_directions(source.description, _own_sample(source))):
        return source
    description, reader = split(source.description, source.reader, angles)
    return replace(source, description=description, reader=reader)


def _with_physics(source: Source, stated: Joined, options: ReadOptions) -> Source:
    """Learns from a sample of the fields what neither the files nor the options declare."""
    sample, by_option = Sample(source), options.periodic is not None
    edges = _own_sample(source) if source.description.regridding else sample
    description = with_boundaries(source.description, stated.description.grid, edges, by_option)
    description = without_broken_fractions(description, sample, options)
    description = with_vectors(description, options.vectors, sample)
    notes = (*source.notes, *boundary_remarks(description), *direction_remarks(description))
    return replace(source, description=description, notes=notes)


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
    check_frame_count(len(description.lengths), sum(description.lengths))


def _warn_of_times(description: Description) -> None:
    shared = OWN_TIMES not in description.coordinates.variables
    for i in [int(np.argmax(description.lengths))] if shared else range(len(description.lengths)):
        if frames := description.breaks(i):
            message = (
                f"Times are uneven or repeated at frames {listing(frames)} of "
                f"{description.origins[i]}. No window of even steps crosses those."
            )
            warnings.warn(DataWarning(message), stacklevel=4)
            break
