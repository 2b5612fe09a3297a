"""The options that choose channels and say what they are, whose names exist only once described."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find, require
from phaedra_data.ingest.axes.roles import NOT_ASKED_FOR
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.options import ReadOptions


def renamed_channels(parts: Sequence[Part], options: ReadOptions) -> list[Part]:
    renamed, names = [], set[str]()
    for part in parts:
        old, dataset = part.description, part.contents.dataset
        renames = {find(typed, old.channel_names): new for typed, new in options.rename.items()}
        channels = tuple(replace(c, name=renames.get(c.name, c.name)) for c in old.channels)
        renamed.append(replace(part, description=replace(old, channels=channels)))
        names.update(map(str, (*dataset.variables, *dataset.sizes, *(c.name for c in channels))))
    for typed, new in options.rename.items():
        if new not in names:
            require(typed, sorted(names), "name to rename")
    return renamed


def wanted_channels(
    parts: Sequence[Part], skipped: Mapping[str, str], options: ReadOptions
) -> list[Part]:
    if not options.variables:
        return list(parts)
    descriptions = [part.description for part in parts]
    known = {name: None for d in descriptions for name in (*d.variables, *d.channel_names)}
    for typed in options.variables:
        if not find(typed, known) and (name := find(typed, skipped)):
            raise DataError(f"{name} cannot be read: ").followed_by(skipped[name], ".")
    known |= {name: None for name, why in skipped.items() if why is NOT_ASKED_FOR}
    asked = [require(typed, known, "variable") for typed in options.variables]
    if options.mask_variable:
        asked.append(require(options.mask_variable, known, "mask variable"))
    kept = []
    for part, old in zip(parts, descriptions, strict=True):
        if channels := tuple(c for c in old.channels if c.name in asked or c.variable in asked):
            variables = {c.variable: old.variables[c.variable] for c in channels}
            kept.append(Part(part.contents, replace(old, channels=channels, variables=variables)))
    return kept


def with_roles(description: Description, options: ReadOptions) -> Description:
    """Applies `mask`, `non_negative` and `periodic`."""
    channels, grid = description.channels, description.grid
    names = dict.fromkeys([*description.variables, *description.channel_names])
    mask = options.mask_variable and require(options.mask_variable, names, "mask variable")
    for name in (require(typed, names, "variable") for typed in options.non_negative):
        channels = tuple(
            replace(c, non_negative=True) if name in (c.name, c.variable) else c for c in channels
        )
    if (periodic := options.periodic) is not None:
        typed_axes = grid.dims[: grid.rank * periodic] if isinstance(periodic, bool) else periodic
        wrapping = {require(typed, grid.dims, "spatial axis") for typed in typed_axes}
        grid = replace(grid, axes=tuple(replace(a, periodic=a.name in wrapping) for a in grid.axes))
    return replace(
        description,
        channels=tuple(c for c in channels if mask not in (c.name, c.variable)),
        masks=tuple(c for c in channels if mask in (c.name, c.variable)),
        grid=grid,
    )
