"""Simulates a family's trajectories on every core, and streams them to NetCDF."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import xarray as xr
from joblib import Parallel, cpu_count, delayed

from phaedra_data.core.description import Channel, Description, Variable
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.names import require
from phaedra_data.core.progress import progress
from phaedra_data.export.writer import Field, write_netcdf
from phaedra_data.ingest.vectors.named import VECTOR_COMPONENT
from phaedra_data.simulate.families import (
    CORPUS_FAMILIES,
    FAMILIES,
    Fields,
    with_conserved_variables,
)
from phaedra_data.simulate.starts import cell_centres

RESOLUTIONS = range(8, 2049)
MAX_TRAJECTORY_POINTS = 2**28


def simulate(
    family: str,
    out: str | Path,
    trajectories: int = 1,
    seed: int = 0,
    resolution: int | None = None,
    frames: int = 21,
    conserved: bool = False,
    *,
    law: int | None = None,
) -> None:
    """Writes `trajectories` runs to the NetCDF file `out`. Run `i` depends only on `seed` and `i`.

    `resolution` is the points a side, by default the family's own.
    More `frames` make a longer run at the same time step. `conserved` gives a compressible flow
    as density, momentum and energy. `law` seeds one set of coefficients and one time step for all
    the runs of a corpus family, which otherwise each draw their own.
    """
    name = require(family.replace("_", "-"), FAMILIES, "family")
    resolution, rank = (
        FAMILIES[name].resolution if resolution is None else resolution,
        FAMILIES[name].rank,
    )
    _check(name, trajectories, seed, resolution, frames, conserved)
    if law is not None and (name not in CORPUS_FAMILIES or law < 0):
        raise DataError("Only a corpus family takes $law, as a number from 0.", law=...)
    shared = {} if law is None else {"law": law}
    chosen = with_conserved_variables(FAMILIES[name]) if conserved else FAMILIES[name]
    times = np.arange(frames if chosen.final_time else 1) * (chosen.final_time or 0) / 20
    jobs = (
        delayed(chosen.solve)(np.random.default_rng([seed, i]), resolution, times, **shared)
        for i in range(trajectories)
    )
    # Starting workers takes seconds, which a small job would not win back.
    workers = (
        min(cpu_count(), trajectories) if trajectories * resolution ** (rank + 1) > 2**22 else 1
    )
    results = Parallel(workers, return_as="generator")(jobs)
    runs = iter(progress(f"Simulating {name}", trajectories, results, unit="trajectory"))
    first = next(runs)
    centres = cell_centres(resolution)
    dims, wraps = "xyz"[:rank], np.broadcast_to(chosen.periodic, rank).tolist()
    axes = (Axis(d, resolution, d, w, tuple(centres)) for d, w in zip(dims, wraps, strict=True))
    sides = " ".join(
        f"{d}: {'periodic' if w else 'wall'}" for d, w in zip(dims, wraps, strict=True)
    )
    boundary = "periodic" if all(wraps) else sides if any(wraps) else "wall"
    attrs = {"title": name, "boundary": boundary, "seed": seed}
    clock = {"time": times} if chosen.final_time else {}
    along = {n: d for vector in chosen.vectors for n, d in zip(vector, dims, strict=True)}
    description = Description(
        variables={
            n: Variable(
                ("sample", *["time"][: v.ndim - rank], *dims),
                attrs={VECTOR_COMPONENT: along.get(n, "none")},
            )
            for n, v in first.items()
        },
        channels=tuple(Channel(n, n, non_negative=n in chosen.non_negative) for n in first),
        grid=Grid(tuple(axes)),
        samples={"sample": trajectories},
        time_dim=next(iter(clock), None),
        lengths=(len(times),) * trajectories,
        origins=(name,) * trajectories,
        coordinates=xr.Dataset(coords=clock | dict.fromkeys(dims, centres), attrs=attrs),
    )
    write_netcdf(Path(out), description, _fields(chain([first], runs), rank))


def _fields(runs: Iterator[Fields], rank: int) -> Iterator[Field]:
    for trajectory, run in enumerate(runs):
        for name, values in run.items():
            for frame, field in enumerate(values.reshape(-1, *values.shape[-rank:])):
                yield trajectory, frame, name, field


def _check(
    name: str, trajectories: int, seed: int, resolution: int, frames: int, conserved: bool
) -> None:
    if min(trajectories, frames) < 1 or seed < 0:
        raise DataError(
            "$trajectories and $frames must be 1 or more, and $seed 0 or more.",
            trajectories=...,
            frames=...,
            seed=...,
        )
    if (
        resolution not in RESOLUTIONS
        or frames * resolution ** FAMILIES[name].rank > MAX_TRAJECTORY_POINTS
    ):
        raise DataError(
            f"Choose a $resolution from {RESOLUTIONS[0]} to {RESOLUTIONS[-1]}, and at most "
            f"{MAX_TRAJECTORY_POINTS:,} points over all $frames, not {frames} frames of "
            f"{resolution}.",
            resolution=...,
            frames=...,
        )
    if conserved and not name.startswith("ce-"):
        raise DataError(f"{name} is not a compressible flow. Leave out $conserved.", conserved=True)
