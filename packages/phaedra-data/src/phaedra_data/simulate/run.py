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
from phaedra_data.simulate.families import FAMILIES, Fields, with_conserved_variables
from phaedra_data.simulate.starts import cell_centres

RESOLUTIONS = range(8, 2049)
MAX_TRAJECTORY_POINTS = 2**28


def simulate(
    family: str,
    out: str | Path,
    trajectories: int = 1,
    seed: int = 0,
    resolution: int = 128,
    frames: int = 21,
    conserved: bool = False,
) -> None:
    """Writes `trajectories` runs to the NetCDF file `out`. Run `i` depends only on `seed` and `i`.

    More `frames` make a longer run at the same time step. `conserved` gives a compressible flow
    as density, momentum and energy.
    """
    name = require(family.replace("_", "-"), FAMILIES, "family")
    _check(name, trajectories, seed, resolution, frames, conserved)
    chosen = with_conserved_variables(FAMILIES[name]) if conserved else FAMILIES[name]
    times = np.arange(frames if chosen.final_time else 1) * (chosen.final_time or 0) / 20
    jobs = (
        delayed(chosen.solve)(np.random.default_rng([seed, i]), resolution, times)
        for i in range(trajectories)
    )
    # Starting workers takes seconds, which a small job would not win back.
    workers = min(cpu_count(), trajectories) if trajectories * resolution**3 > 2**22 else 1
    results = Parallel(workers, return_as="generator")(jobs)
    runs = iter(progress(f"Simulating {name}", trajectories, results, unit="trajectory"))
    first = next(runs)
    centres = cell_centres(resolution)
    x, y = (Axis(dim, resolution, dim, chosen.periodic, tuple(centres)) for dim in "xy")
    attrs = {"title": name, "boundary": "periodic" if chosen.periodic else "wall", "seed": seed}
    clock = {"time": times} if chosen.final_time else {}
    description = Description(
        variables={
            n: Variable(("sample", *["time"][: v.ndim - 2], "x", "y")) for n, v in first.items()
        },
        channels=tuple(Channel(n, n, non_negative=n in chosen.non_negative) for n in first),
        grid=Grid((x, y)),
        samples={"sample": trajectories},
        time_dim=next(iter(clock), None),
        lengths=(len(times),) * trajectories,
        origins=(name,) * trajectories,
        coordinates=xr.Dataset(coords=clock | {"x": centres, "y": centres}, attrs=attrs),
    )
    write_netcdf(Path(out), description, _fields(chain([first], runs)))


def _fields(runs: Iterator[Fields]) -> Iterator[Field]:
    for trajectory, run in enumerate(runs):
        for name, values in run.items():
            for frame, field in enumerate(values.reshape(-1, *values.shape[-2:])):
                yield trajectory, frame, name, field


def _check(
    name: str, trajectories: int, seed: int, resolution: int, frames: int, conserved: bool
) -> None:
    if min(trajectories, frames) < 1 or seed < 0:
        raise DataError("--trajectories and --frames must be 1 or more, and --seed 0 or more.")
    if resolution not in RESOLUTIONS or frames * resolution**2 > MAX_TRAJECTORY_POINTS:
        raise DataError(
            f"Choose a --resolution from {RESOLUTIONS[0]} to {RESOLUTIONS[-1]}, and at most "
            f"{MAX_TRAJECTORY_POINTS:,} points over all --frames, not {frames} frames of "
            f"{resolution}."
        )
    if conserved and not name.startswith("ce-"):
        raise DataError(f"{name} is not a compressible flow. Leave out --conserved.")
