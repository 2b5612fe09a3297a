"""`compact-physics` on problems that it has not seen, beside a training from scratch.

python -m scripts.benchmarks.foundation --out benchmark --series FOLDER
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import phaedra_stack as ps
from scripts.benchmarks.bench import Bench, Result, as_array, first_variable
from scripts.measuring import print_header, print_row

MODEL, MINUTES, STEPS, FRAMES_SEEN = "compact-physics", 1, 14, 4
PROBLEMS = ("shallow-water", "darcy", "era5")
FEW_RUNS, FEW_SAMPLES, A_WEEK = 4, 64, 168


class Problem(NamedTuple):
    """`test` has runs of `FRAMES_SEEN + STEPS` frames, or steady samples."""

    few: xr.Dataset
    whole: xr.Dataset
    test: Any
    options: dict[str, Any]


def problem(bench: Bench, name: str) -> Problem:
    length = FRAMES_SEEN + STEPS
    if name == "era5":
        data = first_variable(next(bench.series.glob("era5*.grib")))
        seen = data.sizes["time"] - A_WEEK
        test = [
            data.isel(time=slice(i, i + length)) for i in range(seen, seen + A_WEEK - length, 10)
        ]
        few, whole = (data.isel(time=slice(first, seen)) for first in (seen - A_WEEK, 0))
        return Problem(few, whole, test, {"given": "time_of_day", "context": 3})
    if name == "darcy":
        whole, test = (bench.runs(name, *kind, 64) for kind in (("train", 256), ("test", 100)))
        options = {"task": "map", "given": "a"}
        return Problem(whole.isel(sample=slice(FEW_SAMPLES)), whole, test, options)
    whole, runs = bench.runs(name, "train", 20, 64), bench.runs(name, "test", 4, 64)
    test = [runs.isel(sample=i, time=slice(length)) for i in range(runs.sizes["sample"])]
    return Problem(whole.isel(sample=slice(FEW_RUNS)), whole, test, {})


def vrmse(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Of [..., H, W], as a mean over the rest."""
    return float(np.mean(np.sqrt(np.mean((estimate - truth) ** 2, (-2, -1))) / truth.std((-2, -1))))


def forecast_error(model: Any, runs: list[xr.Dataset], steps: int) -> float:
    forecasts = (model.forecast(run, steps, FRAMES_SEEN - 1) for run in runs)
    truths = [as_array(run, 1)[FRAMES_SEEN:][:steps] for run in runs]
    return vrmse(np.stack([as_array(one, 1) for one in forecasts]), np.stack(truths))


def measured(bench: Bench, name: str) -> Result:
    task, trained = problem(bench, name), []
    for kind, data in (("few", task.few), ("whole", task.whole)):
        store = bench.store(f"{name}-{kind}", data, split=None)
        for start in (MODEL, None):
            model, _ = bench.trained(f"{name}-{kind}", store, MINUTES, from_=start, **task.options)
            if model.task == "map":
                trained.append(vrmse(model.predict(task.test[["a"]]).u.values, task.test.u.values))
            else:
                trained.append(forecast_error(model, task.test, STEPS))
    if name == "darcy":
        return {"trained": trained}
    before, last, truth = np.stack(
        [as_array(run, 1)[FRAMES_SEEN - 2 :][:3] for run in task.test], 1
    )
    error = forecast_error(ps.Forecaster.from_pretrained(MODEL), task.test, 1)
    plain = vrmse(last, truth), vrmse(2 * last - before, truth)
    return {"trained": trained, "untrained": [error, *plain]}


def main() -> None:
    bench = Bench.from_arguments(__doc__, PROBLEMS)
    results = {n: bench.cached(f"foundation-{n}", partial(measured, bench, n)) for n in bench.rows}
    titles = {
        "trained": [
            "Little data: fine-tuned",
            "From scratch",
            "All data: fine-tuned",
            "From scratch",
        ],
        "untrained": ["One step without training", "Persistence", "Linear extrapolation"],
    }
    for key, columns in titles.items():
        print_header(["VRMSE", *columns])
        for name in (name for name in results if key in results[name]):
            print_row(f"`{name}`", *(f"{error:.3g}" for error in results[name][key]))


if __name__ == "__main__":
    main()
