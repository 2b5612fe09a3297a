"""Brings files on the faces of another file's cells, such as NEMO's grid_U, to the cell centres."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.names import listing
from phaedra_data.ingest.axes.staggered import interpolated, moved_note
from phaedra_data.ingest.describe.one_file import Part


def on_common_centres(parts: Sequence[Part]) -> list[Part]:
    """Only their maps of latitudes tell such files apart: their axes are the same."""
    kinds = {frozenset(part.description.channel_names): part.description for part in parts[::-1]}
    if len(kinds) == 1:
        return list(parts)

    def remoteness(centres: Description) -> tuple[float, float]:
        """Of two that are equally near the others, the faces are taken to follow the centres."""
        offsets = np.array([_offsets(other, centres) for other in kinds.values()])
        return abs(offsets).sum(), -offsets.sum()

    centres = min(kinds.values(), key=remoteness)
    return [
        part if set(part.description.variables) & set(centres.variables) else _moved(part, centres)
        for part in parts
    ]


def _offsets(faces: Description, centres: Description) -> np.ndarray:
    """Half a cell or none along each axis. All are 0 for grids that are not related so."""
    ours, theirs, none = faces.grid.places, centres.grid.places, np.zeros(centres.grid.rank)
    alike = (faces.grid.dims, faces.grid.size) == (centres.grid.dims, centres.grid.size)
    if not (alike and ours and theirs and ours.auxiliary and ours.shape == theirs.shape):
        return none
    found = ours.offsets_from(theirs)
    return none if found is None or abs(found).max() > 0.5 else found


def _moved(part: Part, centres: Description) -> Part:
    old, dataset = part.description, part.contents.dataset
    if not (offsets := _offsets(old, centres)).any():
        return part
    arrays = {name: dataset.variables[name] for name in old.variables}
    for axis, offset in zip(old.grid.axes, offsets, strict=True):
        places = np.clip(np.arange(axis.size) - offset, 0, axis.size - 1)
        arrays = {n: interpolated(v, axis.name, axis.name, places) for n, v in arrays.items()}
    space = set(old.grid.dims)
    stale = [name for name, v in old.coordinates.variables.items() if space & set(v.dims)]
    placed = {
        n: v for n, v in centres.coordinates.variables.items() if v.dims and {*v.dims} <= space
    }
    coordinates = old.coordinates.drop_vars(stale).assign_coords(placed)
    contents = replace(part.contents, dataset=dataset.assign(arrays))
    return Part(
        contents.noted(moved_note(listing(arrays))),
        replace(old, grid=centres.grid, coordinates=coordinates),
    )
