"""Writes APEBench's scenarios as NetCDF files. Needs the `apebench` dependency group.

    python scripts/apebench_data.py benchmark ks32 burgers

Each scenario gives NAME-train.nc (50 runs of 50 steps) and NAME-test.nc (6 runs of 100 steps).
`turbulence` gives forced 2-D turbulence as a coarse observer sees it, in runs of 100 frames.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

# A name, and the package's name with its options.
SCENARIOS = {
    "ks32": ("diff_ks", {"num_spatial_dims": 2, "num_points": 32}),
    "burgers": ("diff_burgers", {"num_spatial_dims": 2}),
    "diffusion": ("phy_aniso_diff", {"num_spatial_dims": 2}),
    "gray-scott": ("phy_gs_type", {"num_spatial_dims": 2}),
    "ks160": ("diff_ks", {"num_spatial_dims": 2}),
    "ks-1d": ("diff_ks", {"num_spatial_dims": 1}),
    "burgers-1d": ("diff_burgers", {"num_spatial_dims": 1}),
    "burgers-3d": ("diff_burgers", {"num_spatial_dims": 3, "num_points": 32}),
}
RUNS = {"train_seed": 41, "test_seed": 42, "num_test_samples": 6, "test_temporal_horizon": 100}
SOLVED_POINTS, SPIN_UP = 96, 60


def as_dataset(name: str, runs: np.ndarray) -> xr.Dataset:
    """Of [run, time, channel, *grid]."""
    axes = "xyz"[: runs.ndim - 3]
    names = [f"velocity_{axis}" for axis in axes] if "burgers" in name else ["a", "b"]
    fields = {names[c]: (("sample", "time", *axes), runs[:, :, c]) for c in range(runs.shape[2])}
    coordinates = {axis: np.arange(runs.shape[-1]) / runs.shape[-1] for axis in axes}
    coordinates["time"] = np.arange(runs.shape[1], dtype=float)
    return xr.Dataset(fields, coordinates, {"title": name, "boundary": "periodic"})


def turbulence_solver() -> Callable[[Any], Any]:
    """Advances the vorticity of a Kolmogorov flow at 96x96 by one frame, which is 0.4 in time."""
    import equinox
    import exponax

    step = exponax.stepper.KolmogorovFlowVorticity(
        2, 2 * np.pi, SOLVED_POINTS, 0.0125, diffusivity=0.004, order=4
    )
    return equinox.filter_jit(exponax.RepeatedStepper(step, 32))


def coarse_turbulence(runs: int, seed: int) -> np.ndarray:
    """Means over 3x3 points, so that one frame does not determine the next."""
    import exponax
    import jax

    solver, start = turbulence_solver(), exponax.ic.RandomTruncatedFourierSeries(2, max_one=True)
    frames = np.empty((runs, SPIN_UP + 100, 1, SOLVED_POINTS, SOLVED_POINTS), np.float32)
    for run, key in zip(frames, jax.random.split(jax.random.PRNGKey(seed), runs), strict=True):
        state = start(SOLVED_POINTS, key=key)
        for frame in run:
            frame[:] = state = solver(state)
    return frames[:, SPIN_UP:].reshape(runs, -1, 1, 32, 3, 32, 3).mean((4, 6))


def train_and_test(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "turbulence":
        return coarse_turbulence(16, RUNS["train_seed"]), coarse_turbulence(4, RUNS["test_seed"])
    import apebench

    kind, settings = SCENARIOS[name]
    scenario = apebench.scenarios.scenario_dict[kind](**settings, **RUNS)
    return np.asarray(scenario.get_train_data()), np.asarray(scenario.get_test_data())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", choices=[*SCENARIOS, "turbulence"])
    options = parser.parse_args()
    for name in options.names:
        for part, runs in zip(("train", "test"), train_and_test(name), strict=True):
            draft = options.out / f"{name}-{part}.partial"
            as_dataset(name, runs).to_netcdf(draft)
            draft.replace(draft.with_suffix(".nc"))


if __name__ == "__main__":
    main()
