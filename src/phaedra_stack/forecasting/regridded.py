"""Brings an input on a mesh, or at another spacing, to the grid that a model was trained on."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from phaedra_data import DataError, DataWarning, Description, Source
from phaedra_data.core.grid import Grid
from phaedra_data.core.names import find
from phaedra_data.core.regridding.grid_maps import ascending, is_stretched
from phaedra_data.core.regridding.points import (
    MESH_LOCATION,
    REGRIDDED_FROM,
    MeshPoints,
    Points,
    Regridding,
)
from phaedra_data.ingest.regrid.coverage import covers
from phaedra_stack.errors import UsageError
from phaedra_stack.surrogate.saved import TrainedModel


def downscales(trained: Description) -> bool:
    """True if the training data's variables came on different grids."""
    return len({v.attrs.get(REGRIDDED_FROM) for v in trained.variables.values()}) > 1


def learnt_on_meshes(trained: Description) -> bool:
    return any(MESH_LOCATION in variable.attrs for variable in trained.variables.values())


def reading_defaults(model: TrainedModel) -> dict[str, Any]:
    """The reading options with which an input is opened for a model."""
    trained = model.description
    # A model mirrors nothing, so the search for vectors is spared.
    options = {"rank": trained.grid.rank, "vectors": "none"}
    follows = len(model.sources) == 1 and (learnt_on_meshes(trained) or downscales(trained))
    return {**options, "regrid": trained} if follows else options


def on_models_grid(model: TrainedModel, source: Source) -> Source:
    """An even grid with the model's spacing stays as it is, whatever its size."""
    given, reopen = source.description, source.reopen
    source, known = replace(source, reopen=None), _likeliest(model, given)
    if not known or any(one.grid.is_like(given.grid) for one in known):
        if known and not _is_covered(given):
            raise UsageError(
                f"The input, {given.regridding}, does not cover the model's domain, {given.grid}. "
                "Give it data of that region, in the same units."
            )
        return source
    uneven = given.returns_to_own_points
    if reopen is None or not (uneven or all(_differs(one.grid, given.grid) for one in known)):
        return source
    for trained in known:
        with suppress(DataError), warnings.catch_warnings(action="ignore"):
            moved = reopen(regrid=trained)
            if _is_covered(description := _with_boundaries_of(trained.grid, moved.description)):
                return replace(moved, description=description, reopen=None)
    return source


def _likeliest(model: TrainedModel, given: Description) -> list[Description]:
    """The sources that share the most channels. A model of many flows takes any grid as it is."""
    general = getattr(model.model.config, "reads_unnamed", False) and len(model.sources) > 1
    known = [s.description for s in model.sources if s.description.grid.rank == given.grid.rank]
    known = [one for one in known if not general or learnt_on_meshes(one)]
    shared = [sum(bool(find(n, given.channel_names)) for n in one.channel_names) for one in known]
    return [one for one, count in zip(known, shared, strict=True) if 0 < count == max(shared)]


def _differs(ours: Grid, theirs: Grid) -> bool:
    """Whether the coordinates show another spacing."""
    pairs = [(a, theirs.axes[i]) for a, i in zip(ours.axes, ours.counterparts(theirs), strict=True)]
    if not all(a.values and b.values and min(a.size, b.size) > 1 for a, b in pairs):
        return False
    steps = ([np.diff(ascending(axis)[1]).mean() for axis in pair] for pair in pairs)
    stretched = any(is_stretched(axis) for pair in pairs for axis in pair)
    return stretched or not all(math.isclose(*pair, rel_tol=1e-3) for pair in steps)


def _with_boundaries_of(grid: Grid, given: Description) -> Description:
    """An input that leaves its boundary open is regridded with the model's."""
    pairs = zip(grid.axes, given.grid.axes, strict=True)
    axes = (a if given.boundaries.get(b.name) == "unknown" else b for a, b in pairs)
    return replace(given, grid=Grid(tuple(axes))) if given.regridding else given


def _is_covered(given: Description) -> bool:
    regridded = given.regridding.distinct if given.regridding else []
    return all(covers(points, given.grid) for points in regridded)


def warn_if_regridded(trained: Description, given: Description) -> None:
    """An input that is like the training data needs no remark."""
    ours, theirs = (
        {v.attrs.get(REGRIDDED_FROM) for v in d.variables.values()} for d in (trained, given)
    )
    returns = given.returns_to_own_points
    uneven = trained.returns_to_own_points or learnt_on_meshes(trained) or downscales(trained)
    if given.regridding and not (uneven if returns else theirs <= ours):
        where = "the input's own points" if returns else "that grid"
        message = (
            f"The input has {given.regridding}, and was regridded to the model's grid, "
            f"{given.grid}. The result is on {where}."
        )
        warnings.warn(DataWarning(message), stacklevel=3)


def points_for(names: Sequence[str], trained: Description, given: Description) -> Regridding | None:
    """Where a map writes these variables: on the input's points, unless it downscales."""
    if not given.regridding or not given.regridding.returns or downscales(trained):
        return None
    lists = {
        (p.mesh, p.location): p for p in given.regridding.distinct if isinstance(p, MeshPoints)
    }

    def placed(name: str, trajectory: int) -> Points | None:
        own = given.own_points(given.channels[0].variable, trajectory)
        if isinstance(own, MeshPoints):
            key = own.mesh, trained.variables[name].attrs.get(MESH_LOCATION, own.location)
            return lists.setdefault(key, MeshPoints(*key))
        return own

    runs, points = range(len(given.lengths)), {}
    for name in names:
        angle = trained.variables[name].angle
        points[angle.name if angle else name] = tuple(placed(name, i) for i in runs)
    return Regridding(points, returns=True)
