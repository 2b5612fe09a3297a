"""Athena++'s VTK dumps, which are a file for each mesh block, put together."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.limits import MAX_FIELD_POINTS
from phaedra_data.core.names import natural_order

# The key in a coordinate's encoding of its cells' edges.
EDGES = "edges"
# Athena++ writes NAME.block7.out1.00003.vtk.
_BLOCK = re.compile(r"\.block\d+(?=\..*\.vtk$)")


def blocks_of(file: Path) -> list[Path]:
    """All the files of one dump, in order. Any other file is alone."""
    if not _BLOCK.search(file.name) or not file.is_file():
        return [file]
    return _dumps(file.parent, file.parent.stat().st_mtime_ns)[_BLOCK.sub("", file.name)]


@lru_cache(maxsize=1)
def _dumps(folder: Path, version: int) -> dict[str, list[Path]]:
    dumps = defaultdict(list)
    for file in sorted(folder.iterdir(), key=natural_order):
        if _BLOCK.search(file.name):
            dumps[_BLOCK.sub("", file.name)].append(file)
    return dumps


def assembled(blocks: Sequence[xr.Dataset]) -> xr.Dataset:
    """Where the mesh is refined, each coarse cell is repeated on the finest level."""
    first = blocks[0]
    edges = {str(d): _edges([block[d].encoding[EDGES] for block in blocks]) for d in first.sizes}
    centres = {dim: (values[1:] + values[:-1]) / 2 for dim, values in edges.items()}
    shape = tuple(map(len, centres.values()))
    if np.prod(shape) > MAX_FIELD_POINTS:
        raise DataError(
            f"On their finest level, Athena++'s mesh blocks are {np.prod(shape):,} points, and the "
            f"limit is {MAX_FIELD_POINTS:,}. Write a slice of them."
        )
    fields = {name: np.empty(shape, v.dtype) for name, v in first.items() if v.ndim}
    covered = np.zeros(shape, np.uint8)
    for block in blocks:
        spans, cells = [], []
        for dim, points in centres.items():
            own = block[dim].encoding[EDGES]
            spans.append(slice(*np.searchsorted(points, own[[0, -1]])))
            cells.append(np.searchsorted(own, points[spans[-1]]) - 1)
        covered[tuple(spans)] += 1
        for name, whole in fields.items():
            whole[tuple(spans)] = block[name].values[np.ix_(*cells)]
    if (covered != 1).any():
        raise DataError(
            "Athena++'s mesh blocks do not tile the grid: they hold ghost zones, or some files are "
            "missing. Copy all of them, or write them with ghost_zones = false."
        )
    arrays = {name: (list(centres), values) for name, values in fields.items()}
    return first.drop_dims(list(centres)).assign_coords(centres).assign(arrays)


def _edges(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Even ones at the finest spacing if each block's are even, and else those of all blocks."""
    widths = [np.diff(edges.astype(float)) for edges in blocks]
    every, finest = np.unique(np.concatenate(blocks)), min(own.mean() for own in widths)
    levels = np.log2(np.concatenate(widths) / finest)
    if abs(levels - levels.round()).max() < 1e-2:
        count = round((every[-1] - every[0]) / finest)
        return np.linspace(float(every[0]), float(every[-1]), min(count, MAX_FIELD_POINTS) + 1)
    return every[np.diff(every, prepend=-np.inf) > min(own.min() for own in widths) / 4]
