"""APEBench's scenarios for the benchmarks: their files, their score and the best published."""

from pathlib import Path

import numpy as np
import xarray as xr

from measuring import run_python
from surrogate_bench import Bench, as_array

# The grid's rank, the minutes of training, and the best score in APEBench's paper.
APEBENCH = {
    "ks32": (2, 3, 0.292),
    "burgers": (2, 10, 0.053),
    "diffusion": (2, 10, 0.016),
    "gray-scott": (2, 10, 0.055),
    "ks160": (2, 10, 0.200),
    "ks-1d": (1, 5, 0.156),
    "burgers-1d": (1, 5, 0.013),
    "burgers-3d": (3, 10, 0.145),
}


def apebench_score(forecast: xr.Dataset, runs: xr.Dataset) -> float:
    """The nRMSE over all channels, as a geometric mean over the steps."""
    truth = as_array(runs)[:, -forecast.sizes["time"] :].astype(float)
    within = tuple(range(2, truth.ndim))
    errors = np.sqrt(np.mean((as_array(forecast) - truth) ** 2, within) / np.mean(truth**2, within))
    return float(np.exp(np.log(errors.mean(0)).mean()))


def apebench_files(bench: Bench, name: str) -> tuple[Path, Path]:
    train, test = (bench.out / f"{name}-{part}.nc" for part in ("train", "test"))
    if not test.exists():
        run_python(Path(__file__).with_name("apebench_data.py"), bench.out, name)
    return train, test
