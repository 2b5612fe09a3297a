"""The surrogate on other people's problems and on our own, beside its peers.

    python -m scripts.benchmarks.surrogate --out benchmark --series era5.grib

The same command continues a run that was stopped. It needs the dependency groups `benchmark`, for
the FNO, and `apebench`, for that benchmark's data.
"""

import argparse
from functools import partial
from pathlib import Path

import benchmark_flows
import benchmark_tasks
import numpy as np
import xarray as xr
from apebench_bench import APEBENCH, apebench_files, apebench_score

from phaedra_data import open_source
from phaedra_data.export.writer import to_xarray
from scripts.benchmarks.bench import (
    STATES,
    Bench,
    Result,
    both_states,
    ensemble_scores,
    training_cell,
)
from scripts.benchmarks.series_forecasts import simple_forecasts
from scripts.measuring import print_header, print_row

# What the equations allow a user to declare. The diffusion is anisotropic, and a Burgers' or
# Kuramoto-Sivashinsky equation of APEBench keeps its means.
CONSERVING = ("ks32", "burgers", "diffusion", "ks160", "ks-1d", "burgers-1d", "burgers-3d")
MIRRORED = tuple(name for name in APEBENCH if name != "diffusion")
# Of a month of hours: the first 520 train, the next 81 validate, and every fifth of the rest starts
# a forecast. Another series is divided in the same shares.
TRAINED_SHARE, SEEN_SHARE, STARTS_APART = 520 / 744, 601 / 744, 5


def apebench(bench: Bench, name: str) -> Result:
    (rank, minutes, _), (train, test) = APEBENCH[name], apebench_files(bench, name)
    kept = xr.open_dataset(train).isel(sample=slice(bench.trajectories))
    store, runs = bench.store(name, kept, rank), xr.load_dataset(test)
    runs = runs.isel(sample=slice(bench.test_runs))
    conserved = list(map(str, runs)) if name in CONSERVING else []
    model, result = bench.trained(
        name, store, minutes, symmetries=name in MIRRORED, conserve=conserved
    )
    return result | {s: apebench_score(model.forecast(runs, 100, state=s), runs) for s in STATES}


def first_variable(file: Path) -> xr.Dataset:
    source = open_source(file)
    known = source.description.only(source.description.channel_names[:1])
    name = known.channel_names[0]
    return to_xarray(
        known, ((*place, name, source.field(*place, name)) for place in source.frames())
    )


def series(bench: Bench, file: Path) -> Result:
    data = first_variable(file)
    known, [name] = open_source(data).description, data
    frames, day, dim = known.lengths[0], round(86400 / known.time_step), known.time_dim
    trained, seen = round(TRAINED_SHARE * frames), round(SEEN_SHARE * frames)
    shares = (trained / seen, 1 - trained / seen, 0)
    store = bench.store(file.stem, data.isel({dim: slice(seen)}), split=shares)
    model, result = bench.trained(file.stem, store, 5, given=["time_of_day"], context=day)
    values = data[name].transpose(dim, ...).values.reshape(frames, -1).astype(float)
    starts = np.arange(seen, frames - day, STARTS_APART)

    def rmse(forecasts: np.ndarray) -> list[float]:
        truth = values[starts[:, None] + np.arange(1, day + 1)]
        return np.sqrt(np.nanmean((forecasts.reshape(truth.shape) - truth) ** 2, (0, 2))).tolist()

    for state in STATES:
        each = (model.forecast(data, day, int(start), state=state)[name] for start in starts)
        result[state] = rmse(np.stack([forecast.transpose(dim, ...) for forecast in each]))
    result["peers"] = {
        n: rmse(x) for n, x in simple_forecasts(values, trained, starts, day).items()
    }
    return result | ensemble_scores(model, data, day, start=seen, every=2 * STARTS_APART)


def print_series(result: Result) -> None:
    print_header([f"RMSE ({training_cell(result)})", "First step", "Mean over a day"])
    ours = {
        f"Surrogate, state {s}{', the default' * (s == result['state'])}": result[s] for s in STATES
    }
    for name, errors in (ours | result["peers"]).items():
        print_row(name, f"{errors[0]:.3f}", f"{np.mean(errors):.3f}")
    print("\nEight members: spread / error {:.2f} to {:.2f}, ".format(*result["spread"]), end="")
    print(f"CRPS at most {result['crps_to_mae']:.2f} of the single forecast's MAE")


TABLES = {
    "flows": benchmark_flows.flows,
    "cross-entropy": benchmark_flows.cross_entropy,
    "darcy": benchmark_tasks.darcy,
    "gaps": benchmark_tasks.gaps,
    "uneven": benchmark_tasks.uneven_times,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--rows", nargs="*", choices=[*APEBENCH, *TABLES], default=[*APEBENCH, *TABLES]
    )
    parser.add_argument("--series", type=Path, help="a dated series with several frames a day")
    parser.add_argument("--tokenizer", default="physics-2x2")
    parser.add_argument("--time-share", type=float, default=1, help="of each row's training time")
    parser.add_argument("--trajectories", type=int, default=100, help="to train on, at most")
    parser.add_argument("--test-runs", type=int, default=6, help="of each APEBench scenario")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        options.out, options.tokenizer, options.time_share, options.trajectories, options.test_runs
    )
    if scenarios := [name for name in options.rows if name in APEBENCH]:
        print_header(["APEBench", "Training", *STATES, "Best published"])
    for name in scenarios:
        result = bench.cached(name, partial(apebench, bench, name))
        scores = both_states(result, "{:.4f}".format)
        print_row(name, training_cell(result), *scores, f"{APEBENCH[name][2]:.3f}")
    if options.series:
        print_series(bench.cached(options.series.stem, partial(series, bench, options.series)))
    for name in (name for name in options.rows if name in TABLES):
        TABLES[name](bench)


if __name__ == "__main__":
    main()
