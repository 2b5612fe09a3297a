"""Writes APEBench's scenarios as NetCDF files. Needs the `apebench` dependency group.

    python scripts/apebench_data.py benchmark ks32 burgers

Each scenario gives NAME-train.nc (50 runs of 50 steps) and NAME-test.nc (6 runs of 100 steps).
"""

import argparse
from pathlib import Path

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


def as_dataset(name: str, runs: np.ndarray) -> xr.Dataset:
    """Of [run, time, channel, *grid]."""
    axes = "xyz"[: runs.ndim - 3]
    names = [f"velocity_{axis}" for axis in axes] if "burgers" in name else ["a", "b"]
    fields = {names[c]: (("sample", "time", *axes), runs[:, :, c]) for c in range(runs.shape[2])}
    coordinates = {axis: np.arange(runs.shape[-1]) / runs.shape[-1] for axis in axes}
    coordinates["time"] = np.arange(runs.shape[1], dtype=float)
    return xr.Dataset(fields, coordinates, {"title": name, "boundary": "periodic"})


def main() -> None:
    import apebench

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", choices=SCENARIOS)
    options = parser.parse_args()
    for name in options.names:
        kind, settings = SCENARIOS[name]
        scenario = apebench.scenarios.scenario_dict[kind](**settings, **RUNS)
        for part, make in (("train", scenario.get_train_data), ("test", scenario.get_test_data)):
            draft = options.out / f"{name}-{part}.partial"
            as_dataset(name, np.asarray(make())).to_netcdf(draft)
            draft.replace(draft.with_suffix(".nc"))


if __name__ == "__main__":
    main()
