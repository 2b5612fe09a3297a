"""Writes APEBench's scenarios as NetCDF files. Needs the `apebench` dependency group.

    python -m scripts.benchmarks.apebench_data benchmark ks-32 burgers-2d

Each scenario gives NAME-train.nc and NAME-test.nc, with the benchmark's own seeds. The test runs
end after the 100 steps that its score counts. `turbulence` is no part of APEBench: it is forced 2-D
turbulence as a coarse observer sees it.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

STEPS = 100
SOLVED_POINTS, SPIN_UP = 96, 60


class Scenario(NamedTuple):
    """`published` is the best score in the figure of APEBench's paper."""

    title: str
    key: str
    rank: int
    points: int
    published: float

    def made(self, **changes: Any) -> Any:
        import apebench

        sizes = {"num_spatial_dims": self.rank, "num_points": self.points}
        kind = apebench.scenarios.scenario_dict[self.key]
        return kind(**sizes, test_temporal_horizon=STEPS, **changes)


SCENARIOS = {
    "dispersion-1d": Scenario("Dispersion", "diff_disp", 1, 160, 0.032),
    "burgers-1d": Scenario("Burgers", "diff_burgers", 1, 160, 0.013),
    "kdv-1d": Scenario("Korteweg-de Vries", "diff_kdv", 1, 160, 0.077),
    "ks-1d": Scenario("Kuramoto-Sivashinsky", "diff_ks", 1, 160, 0.156),
    "diffusion-2d": Scenario("Anisotropic diffusion", "phy_aniso_diff", 2, 160, 0.016),
    "burgers-2d": Scenario("Burgers", "diff_burgers", 2, 160, 0.053),
    "ks-2d": Scenario("Kuramoto-Sivashinsky", "diff_ks", 2, 160, 0.200),
    "ks-32": Scenario("Kuramoto-Sivashinsky", "diff_ks", 2, 32, 0.292),
    "kolmogorov-2d": Scenario("Kolmogorov flow", "phy_kolm_flow", 2, 160, 0.689),
    "gray-scott-2d": Scenario("Gray-Scott", "phy_gs_type", 2, 160, 0.055),
    "advection-3d": Scenario("Unbalanced advection", "phy_unbal_adv", 3, 32, 0.134),
    "burgers-3d": Scenario("Burgers", "diff_burgers", 3, 32, 0.145),
    "ks-3d": Scenario("Kuramoto-Sivashinsky", "diff_ks", 3, 32, 0.369),
    "gray-scott-3d": Scenario("Gray-Scott", "phy_gs_type", 3, 32, 0.052),
    "swift-hohenberg-3d": Scenario("Swift-Hohenberg", "phy_sh", 3, 32, 0.049),
}


def as_dataset(runs: np.ndarray) -> xr.Dataset:
    """Of [run, time, channel, *grid]. It declares nothing, not even the boundary."""
    axes = "xyz"[: runs.ndim - 3]
    fields = {"abc"[c]: (("sample", "time", *axes), runs[:, :, c]) for c in range(runs.shape[2])}
    coordinates = {axis: np.arange(runs.shape[-1]) / runs.shape[-1] for axis in axes}
    return xr.Dataset(fields, coordinates | {"time": np.arange(runs.shape[1], dtype=float)})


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
    frames = np.empty((runs, SPIN_UP + STEPS, 1, SOLVED_POINTS, SOLVED_POINTS), np.float32)
    for run, key in zip(frames, jax.random.split(jax.random.PRNGKey(seed), runs), strict=True):
        state = start(SOLVED_POINTS, key=key)
        for frame in run:
            frame[:] = state = solver(state)
    return frames[:, SPIN_UP:].reshape(runs, -1, 1, 32, 3, 32, 3).mean((4, 6))


def runs_of(name: str, part: str, trained: int) -> np.ndarray:
    if name == "turbulence":
        return coarse_turbulence(16, 41) if part == "train" else coarse_turbulence(4, 42)
    scenario = SCENARIOS[name].made(num_train_samples=trained)
    return np.asarray(scenario.get_train_data() if part == "train" else scenario.get_test_data())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", choices=[*SCENARIOS, "turbulence"])
    parser.add_argument("--runs", type=int, default=50, help="to train on")
    options = parser.parse_args()
    for name in options.names:
        for part in ("train", "test"):
            draft = options.out / f"{name}-{part}.partial"
            as_dataset(runs_of(name, part, options.runs)).to_netcdf(draft)
            draft.replace(draft.with_suffix(".nc"))


if __name__ == "__main__":
    main()
