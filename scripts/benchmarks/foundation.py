"""A pretrained surrogate on problems that it has not seen, and on the flows that it has.

    python -m scripts.benchmarks.foundation --out benchmark --series era5.grib

The same command continues a run that was stopped. Gray-Scott needs the `apebench` group.
"""

import argparse
import warnings
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from apebench_bench import apebench_files
from benchmark_surrogate import SEEN_SHARE, first_variable
from joblib import Parallel, delayed

import phaedra_stack as ps
from phaedra_data import DataWarning, open_source
from phaedra_data.simulate import TRAINING_FAMILIES
from scripts.benchmarks.bench import Bench, Result, as_array
from scripts.measuring import print_header, print_row

PROBLEMS = ("shallow-water", "kuramoto-sivashinsky", "gray-scott", "darcy", "series")
STEPS, FRAMES_SEEN, FEW_RUNS, FEW_SAMPLES, A_WEEK = 14, 4, 4, 64, 168


@dataclass
class Problem:
    """`test` has runs of `FRAMES_SEEN + STEPS` frames, or steady samples."""

    few: xr.Dataset
    whole: xr.Dataset
    test: Any
    options: dict[str, Any] = field(default_factory=dict)


def problem(bench: Bench, name: str, series: Path) -> Problem:
    if name == "series":
        data = first_variable(series)
        seen, length = round(SEEN_SHARE * data.sizes["time"]), FRAMES_SEEN + STEPS
        starts = range(seen, data.sizes["time"] - length, 10)
        test = [data.isel(time=slice(start, start + length)) for start in starts]
        weeks = (data.isel(time=slice(first, seen)) for first in (seen - A_WEEK, 0))
        return Problem(next(weeks), next(weeks), test, {"given": ["time_of_day"]})
    if name == "darcy":
        whole, test = (
            bench.runs(name, *kind, resolution=64) for kind in (("train", 256), ("test", 32))
        )
        return Problem(
            whole.isel(sample=slice(FEW_SAMPLES)), whole, test, {"task": "map", "given": ["a"]}
        )
    if name == "gray-scott":
        whole, test = map(xr.load_dataset, apebench_files(bench, name))
        whole = whole.isel(sample=slice(bench.trajectories))
    else:
        whole, test = bench.runs(name, "train"), bench.runs(name, "test")
    test = [
        test.isel(sample=i, time=slice(FRAMES_SEEN + STEPS)) for i in range(test.sizes["sample"])
    ]
    return Problem(whole.isel(sample=slice(FEW_RUNS)), whole, test)


def vrmse(estimate: np.ndarray, truth: np.ndarray) -> float:
    """Of [..., H, W], as a mean over the rest."""
    return float(np.mean(np.sqrt(np.mean((estimate - truth) ** 2, (-2, -1))) / truth.std((-2, -1))))


def forecast_error(model: Any, runs: list[xr.Dataset], steps: int) -> float:
    forecasts = (model.forecast(run, steps, FRAMES_SEEN - 1) for run in runs)
    truths = [as_array(run, 1)[FRAMES_SEEN:][:steps] for run in runs]
    return vrmse(np.stack([as_array(one, 1) for one in forecasts]), np.stack(truths))


def trained_error(
    bench: Bench, name: str, task: Problem, start: str | None, settings: ps.Settings
) -> Result:
    kind, data = ("few", task.few) if settings.steps else ("whole", task.whole)
    folder = bench.out / f"{name}-{kind}-{'tuned' if start else 'scratch'}"
    store = bench.store(f"{name}-{kind}", data, split=None)
    summary = ps.train_surrogate(
        store, folder, settings, start=start, overwrite=True, **task.options
    )
    model = ps.Forecaster.from_pretrained(folder)
    if model.task == "map":
        error = vrmse(model.predict(task.test[["a"]]).u.values, task.test.u.values)
    else:
        error = forecast_error(model, task.test, STEPS)
    return {"error": error, "steps": summary.steps}


def untrained(model: str, runs: list[xr.Dataset]) -> Result:
    before, last, truth = np.stack([as_array(run, 1)[FRAMES_SEEN - 2 :][:3] for run in runs], 1)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        error = forecast_error(ps.Forecaster.from_pretrained(model), runs, 1)
    return {
        "model": error,
        "persistence": vrmse(last, truth),
        "line": vrmse(2 * last - before, truth),
    }


def measured(bench: Bench, name: str, options: argparse.Namespace) -> Result:
    task, result = problem(bench, name, options.series), {}
    lengths = {"few": {"steps": options.steps}}
    lengths |= {"whole": {"minutes": options.minutes}} if options.minutes else {}
    if name != "darcy":
        result["untrained"] = bench.cached(
            f"{name}-untrained", partial(untrained, options.model, task.test)
        )
    for seed, kind in product(range(options.seeds), lengths):
        settings = ps.Settings(**lengths[kind], seed=seed)
        for label, start in (("scratch", None), ("tuned", options.model)):
            train = partial(trained_error, bench, name, task, start, settings)
            errors = result.setdefault(f"{kind} {label}", [])
            errors.append(bench.cached(f"{name}-{kind}-{seed}-{label}", train)["error"])
    return result


def known_family(bench: Bench, family: str, model: str) -> Result:
    """Relative L1 after 14 steps, on four unseen runs."""
    runs = open_source(bench.runs(family, "test", 4))
    return {
        name: ps.evaluate_forecasts(ps.Forecaster.from_pretrained(name), runs, STEPS).curves()[
            "forecast"
        ][-1]
        for name in (model, "compact-flows")
    }


def mean_and_range(errors: list[float]) -> str:
    return f"{np.mean(errors):.3g} ({min(errors):.3g} to {max(errors):.3g})"


def print_tables(results: dict[str, Result], families: dict[str, Result]) -> None:
    columns = ("few tuned", "few scratch", "whole tuned", "whole scratch")
    print_header(["VRMSE", "Little data: fine-tuned", "scratch", "All data: fine-tuned", "scratch"])
    for name, result in results.items():
        print_row(name, *(mean_and_range(result[key]) if key in result else "" for key in columns))
    print_header(["VRMSE of one step", "No training", "Persistence", "Linear extrapolation"])
    for name in (name for name in results if "untrained" in results[name]):
        print_row(name, *(f"{error:.4f}" for error in results[name]["untrained"].values()))
    print_header(["Relative L1 after 14 steps, %", "This model", "`compact-flows`"])
    for family, errors in families.items():
        print_row(f"`{family}`", *errors.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="compact-physics")
    parser.add_argument("--series", type=Path, help="an hourly series")
    parser.add_argument("--problems", nargs="*", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument(
        "--families", nargs="*", choices=TRAINING_FAMILIES, default=TRAINING_FAMILIES
    )
    parser.add_argument("--steps", type=int, default=600, help="of each training on little data")
    parser.add_argument("--seeds", type=int, default=3, help="of each training")
    parser.add_argument("--minutes", type=float, default=1, help="of each training on all the data")
    parser.add_argument("--trajectories", type=int, default=20)
    parser.add_argument(
        "--workers", type=int, default=1, help="problems at once; spoils the timed rows"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.out, "physics-2x2", trajectories=options.trajectories)
    names = [name for name in options.problems if name != "series" or options.series]
    jobs = [delayed(measured)(bench, name, options) for name in names]
    for family in options.families:
        measure = partial(known_family, bench, family, options.model)
        jobs.append(delayed(bench.cached)(f"{family}-known", measure))
    done = iter(Parallel(options.workers)(jobs))
    print_tables(
        dict(zip(names, done, strict=False)), dict(zip(options.families, done, strict=True))
    )


if __name__ == "__main__":
    main()
