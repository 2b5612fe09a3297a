"""Ensembles beside single forecasts, and rollouts of 500 steps.

    python -m scripts.benchmarks.members --out benchmark --series era5.grib --rain rain.nc

The same command continues a run that was stopped. The turbulence needs the `apebench` group.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from apebench_bench import apebench_files
from benchmark_surrogate import SEEN_SHARE, first_variable

import phaedra_stack as ps
from scripts.benchmarks.bench import Bench, Result, training_cell
from scripts.measuring import print_header, print_row

MEMBERS, LONG_STEPS, SPLIT = 8, 500, (0.85, 0.15, 0)
# The runs to train on, and the minutes.
FLOWS = {"ns-gauss": (20, 2), "ce-kh": (30, 3), "shallow-water": (12, 2)}


def member_scores(model: Any, data: xr.Dataset, steps: int, **options: Any) -> Result:
    """Each is a mean over the variables, and a list over the steps."""
    scores = ps.evaluate(data, model=model, steps=steps, members=MEMBERS, **options)
    shown = {"spread": scores.spread_to_error, "share": scores.crps / scores.mae}
    shown |= {"vrmse": scores.vrmse, "persistence": scores.persistence_vrmse}
    return {name: values.mean("variable").values.tolist() for name, values in shown.items()}


def flow(bench: Bench, family: str) -> Result:
    (count, minutes), size = FLOWS[family], {"resolution": 64}
    train, test = bench.runs(family, "train", count, **size), bench.runs(family, "test", 4, **size)
    model, result = bench.trained(family, bench.store(family, train, split=SPLIT), minutes)
    result |= member_scores(model, test, 14)
    if family != "ce-kh":
        return result
    start = test.isel(sample=slice(2), time=[0])

    def energy(fields: xr.Dataset) -> xr.DataArray:
        return (fields.rho * (fields.u**2 + fields.v**2)).mean(["x", "y"])

    def described(run: xr.Dataset) -> str:
        ratios = energy(run) / energy(start).isel(time=0, drop=True)
        ends = f"{ratios.min():.2f} to {ratios.max():.2f}"
        return f"density over {run.rho.min():.2f}, kinetic energy {ends}"

    return result | long_runs(model, start, described)


def long_runs(model: Any, start: xr.Dataset, described: Any) -> Result:
    runs = (model.forecast(start, LONG_STEPS, members=members) for members in (None, 2))
    return {"long": list(map(described, runs)), "bounded": bool(model.sources[0].envelope)}


def ring_energies(frames: np.ndarray) -> np.ndarray:
    """The mean energy at each whole wavenumber from 1 to the grid's highest."""
    side = frames.shape[-1]
    rings = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side, 1 / side)] * 2)).round().astype(int)
    power = np.square(abs(np.fft.fft2(frames.reshape(-1, side, side)))).mean(0)
    return np.bincount(rings.ravel(), power.ravel())[1 : side // 2 + 1]


def turbulence(bench: Bench) -> Result:
    train, test = map(xr.load_dataset, apebench_files(bench, "turbulence"))
    model, result = bench.trained("turbulence", bench.store("turbulence", train, split=SPLIT), 2)

    def described(run: xr.Dataset) -> str:
        ratios = ring_energies(run.a.values[..., LONG_STEPS // 4 :, :, :]) / ring_energies(
            train.a.values
        )
        return f"spectrum off by {np.expm1(abs(np.log(ratios)).mean()):.0%}"

    result |= member_scores(model, test, 8, every=16)
    return result | long_runs(model, test.isel(time=[0]), described)


def series(bench: Bench, file: Path, seen_share: float, steps: int, **options: Any) -> Result:
    data = first_variable(file)
    seen = round(seen_share * data.sizes["time"])
    store = bench.store(file.stem, data.isel(time=slice(seen)), split=SPLIT)
    model, result = bench.trained(file.stem, store, 1, **options)
    return result | member_scores(model, data, steps, start=seen, every=steps // 3 + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--series", type=Path, help="an hourly series")
    parser.add_argument("--rain", type=Path, help="a radar series")
    parser.add_argument("--time-share", type=float, default=1, help="of each row's training time")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.out, "physics-2x2", options.time_share)
    rows = {"turbulence": partial(turbulence, bench)} | {n: partial(flow, bench, n) for n in FLOWS}
    if options.series:
        daily = {"given": ["time_of_day"], "context": 24}
        rows["series"] = partial(series, bench, options.series, SEEN_SHARE, 24, **daily)
    if options.rain:
        rows["rain"] = partial(series, bench, options.rain, 2 / 3, 12, context=3)
    titles = ["Last VRMSE", "Persistence", "Spread / error", "CRPS / MAE, mean and most"]
    print_header(["Problem", "Training", *titles, f"{LONG_STEPS} steps: single; members"])
    for name, measure in rows.items():
        result = bench.cached(f"members-{name}", measure)
        spread, share = result["spread"], result["share"]
        print_row(
            *(name, training_cell(result), f"{result['vrmse'][-1]:.3f}"),
            f"{result['persistence'][-1]:.3f}",
            f"{min(spread):.2f} to {max(spread):.2f}",
            f"{np.mean(share):.2f}, {max(share):.2f}",
            "; ".join(result.get("long", ())) + " (with an envelope)" * result.get("bounded", 0),
        )


if __name__ == "__main__":
    main()
