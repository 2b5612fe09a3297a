"""Athena++'s .athdf files, whose mesh blocks are put together on the finest level."""

import math
from functools import partial

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.limits import MAX_FIELD_POINTS
from phaedra_data.ingest.contents import Contents
from phaedra_data.ingest.formats.tree import Tree, derived_variable
from phaedra_data.ingest.layouts.shared import single, words

_AXES = {"cylindrical": ("r", "phi", "z"), "spherical_polar": ("r", "theta", "phi")}
# A group or an array that marks each code's files.
_OTHER_CODES = {
    "refine level": "FLASH",
    "Chombo_global": "Chombo or AMReX",
    "Grid00000001": "Enzo",
    "LogicalLocations": "Parthenon",
}


def refuse_other_blocks(tree: Tree) -> None:
    root = tree.get("", xr.Dataset())
    for mark, code in _OTHER_CODES.items():
        if (mark in tree or mark in root) and "RootGridSize" not in root.attrs:
            raise DataError(
                f"It holds the mesh blocks of {code}, which are not put together. Sample it on one "
                "grid with yt's covering_grid, and save that as NetCDF."
            )


def athena(tree: Tree) -> Contents | None:
    root = tree.get("", xr.Dataset())
    attrs = root.attrs
    if "LogicalLocations" not in root or "RootGridSize" not in attrs:
        return None
    names = _AXES.get(single(attrs.get("Coordinates", "")), ("x", "y", "z"))
    block, levels = np.array(attrs["MeshBlockSize"]), root["Levels"].values.astype(int)
    # A slice or a sum leaves one cell along its axis, wherever the block is.
    axes = [axis for axis in (2, 1, 0) if block[axis] > 1]
    finest = max(levels.max(), single(attrs.get("MaxLevel", 0)))
    sizes = {names[axis]: int(attrs["RootGridSize"][axis]) * 2 ** int(finest) for axis in axes}
    if math.prod(sizes.values()) > MAX_FIELD_POINTS:
        raise DataError(
            f"On their finest level, Athena++'s mesh blocks are {math.prod(sizes.values()):,} "
            f"points, and the limit is {MAX_FIELD_POINTS:,}. Read a coarser level with "
            "athena_read, and save that as NetCDF."
        )
    factors = 2 ** (finest - levels)
    extents = factors[:, None] * block[axes]
    corners = root["LogicalLocations"].values[:, axes] * extents
    if extents.prod(1).sum() != math.prod(sizes.values()):
        raise DataError(
            "Athena++'s mesh blocks do not tile the grid: they hold ghost zones, or some are "
            "missing. Write them with ghost_zones = false."
        )
    dataset = xr.Dataset(attrs={k: attrs[k] for k in ("Coordinates", "NumCycles") if k in attrs})
    labels = iter(words(attrs["VariableNames"]))
    for name, count in zip(
        words(attrs["DatasetNames"]), np.ravel(attrs["NumVariables"]), strict=True
    ):
        for i in range(count):
            blocks = root.variables[name][i]
            read = partial(_assembled, blocks, corners, factors, tuple(sizes.values()))
            dataset[next(labels)] = derived_variable(read, sizes, blocks.dtype.newbyteorder("="))
    for i, axis in enumerate(axes):
        centres = np.empty(sizes[names[axis]])
        for faces, first, cells in zip(
            root[f"x{axis + 1}f"].values, corners[:, i], extents[:, i], strict=True
        ):
            places = (np.arange(cells) + 0.5) / cells
            centres[first : first + cells] = np.interp(places, np.linspace(0, 1, len(faces)), faces)
        dataset.coords[names[axis]] = centres
    dataset.coords["time"] = float(single(attrs.get("Time", 0)))
    for array in dataset.data_vars.variables.values():
        array.encoding["preferred_chunks"] = sizes
    known = Contents("", dataset, layout="Athena++")
    refined = "The mesh is refined, and each coarse cell is repeated on the finest level."
    return known.noted(refined) if factors.max() > 1 else known


def _assembled(
    blocks: xr.Variable,
    corners: np.ndarray,
    factors: np.ndarray,
    shape: tuple[int, ...],
    key: dict[str, slice],
) -> np.ndarray:
    whole = np.empty(shape, blocks.dtype)
    for block, corner, factor in zip(blocks.values, corners, factors, strict=True):
        cells = block.squeeze()
        for axis in range(cells.ndim if factor > 1 else 0):
            cells = cells.repeat(factor, axis)
        whole[tuple(map(slice, corner, corner + cells.shape))] = cells
    return whole[tuple(key.values())]
