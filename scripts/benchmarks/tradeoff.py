"""Plots error against time a frame on `ns-gauss` at 64x64, for surrogates, an FNO and the solver.

    OMP_NUM_THREADS=1 python -m scripts.benchmarks.tradeoff tradeoff docs/images/tradeoff.png

Needs the extra `onnx` and the `benchmark` dependency group. The first argument is a folder that
keeps the trained models, so that a second call only times them again.
"""

import argparse
import pickle
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.signal import resample

import phaedra_stack as ps
from phaedra_data import open_source
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_data.simulate import navier_stokes
from scripts.benchmarks.operators import Operator, Peer
from scripts.measuring import least_seconds, onnx_rollout, print_header, print_row

SIZE, FRAMES, LONG = 64, 20, 4
SCORED = np.arange(LONG, FRAMES + 1, LONG)
SOLVER_GRIDS, COURANT_NUMBERS = (64, 48, 32, 24, 16), (0.8, 1.6, 3.2)
FNO_RATES, VALIDATION_RUNS = (0.003, 0.01, 0.03), 3
# Models are timed on this many frames, so that the start of a forecast counts little.
TIMED_FRAMES = 80


class Method(NamedTuple):
    """`frames` are the scored ones, [run, time, 2, x, y]. `work` covers `timed` frames of a run."""

    family: str
    name: str
    frames: np.ndarray
    work: Callable[[], object]
    timed: int = TIMED_FRAMES


def as_array(runs: xr.Dataset) -> np.ndarray:
    return np.stack([runs.u.values, runs.v.values], 2).astype(np.float32)


def relative_l1(frames: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """In percent, at each scored frame."""
    truth = runs[:, SCORED]
    return 100 * (abs(frames - truth).mean((3, 4)) / abs(truth).mean((3, 4))).mean((0, 2))


def every_phase(runs: xr.Dataset) -> xr.Dataset:
    """Makes four runs of long steps from each run, which start at its first four frames."""
    count = runs.sizes["time"] // LONG
    phases = [
        runs.isel(sample=[run], time=phase + LONG * np.arange(count)).drop_vars("time")
        for run in range(runs.sizes["sample"])
        for phase in range(LONG)
    ]
    return xr.concat(phases, "sample").assign_coords(time=runs.time.values[::LONG][:count])


def surrogates(work: Path, train: xr.Dataset, test: xr.Dataset, minutes: float) -> Iterator[Method]:
    plans = {
        "1 frame a step": (train, 1),
        "4 frames, --stride 4": (train.isel(time=slice(None, None, LONG)), LONG),
        "4 frames, from every frame": (every_phase(train), LONG),
    }
    for number, (name, (runs, stride)) in enumerate(plans.items()):
        folder, file = work / f"model-{number}", work / f"step-{number}.onnx"
        if not (folder / "forecaster.json").exists():
            store = ps.encode(runs, work / f"store-{number}", overwrite=True)
            summary = ps.train_ar(store, folder, minutes=minutes, overwrite=True).training
            print(f"{name}: {summary.steps} steps of training", flush=True)
        model, start = ps.Forecaster.from_pretrained(folder), test.isel(time=[0])
        if not file.exists():
            ps.export(model, file)
        frames = as_array(model.forecast(start, FRAMES // stride))[:, SCORED // stride - 1]
        one, steps = start.isel(sample=[0]), TIMED_FRAMES // stride
        in_torch = partial(model.forecast, open_source(one), steps)
        yield Method("Surrogate, forecast", name, frames, in_torch)
        yield Method("Surrogate, exported", name, frames, onnx_rollout(file, as_array(one), steps))


def fno(work: Path, train: np.ndarray, test: np.ndarray, minutes: float) -> Method:
    """Its rate is the best of three trials, each a quarter as long as its training."""
    runs, held_out, file = train[:-VALIDATION_RUNS], train[-VALIDATION_RUNS:], work / "fno.pickle"
    trained = partial(Peer, Operator, runs, symmetries=[Symmetry.identity(2)])

    def scored(peer: Peer, runs: np.ndarray) -> np.ndarray:
        return peer.forecast(runs[:, 0], FRAMES)[:, SCORED - 1]

    if not file.exists():
        errors = {
            rate: relative_l1(scored(trained(rate, minutes / 4), held_out), held_out).mean()
            for rate in FNO_RATES
        }
        peer = trained(min(errors, key=errors.__getitem__), minutes)
        print(f"FNO: {peer.steps} steps of training, after the trials {errors}", flush=True)
        file.write_bytes(pickle.dumps(peer))
    peer = pickle.loads(file.read_bytes())
    timed = partial(peer.forecast, test[:1, 0], TIMED_FRAMES)
    return Method("FNO", "1 frame a step", scored(peer, test), timed)


def solved(start: np.ndarray, times: np.ndarray, size: int, courant: float) -> np.ndarray:
    def on_grid(fields: np.ndarray, points: int) -> np.ndarray:
        return resample(resample(fields, points, axis=-1), points, axis=-2)

    with patch.object(navier_stokes, "COURANT", courant):
        frames = navier_stokes.solve_navier_stokes(on_grid(start, size), times)
        return on_grid(np.stack(list(frames)), SIZE)


def solvers(test: np.ndarray, times: np.ndarray) -> Iterator[Method]:
    for courant in COURANT_NUMBERS:
        for size in SOLVER_GRIDS:
            solve = partial(solved, times=times[SCORED], size=size, courant=courant)
            frames, family = np.stack([*map(solve, test[:, 0])]), f"Solver, Courant {courant}"
            yield Method(family, f"{size}x{size}", frames, partial(solve, test[0, 0]), FRAMES)


def plot(points: dict[str, list[tuple[str, float, float]]], file: Path) -> None:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    axes = figure.subplots()
    for family, own in points.items():
        _, times, errors = zip(*own, strict=True)
        axes.plot(times, errors, ".-" if "Solver" in family else "D", label=family)
        for name, *place in own if "Courant 0.8" in family or "Solver" not in family else ():
            axes.annotate(name, place, (5, 4), textcoords="offset points", fontsize=7)
    axes.set(xscale="log", xlabel="Milliseconds a frame, for one run on one core")
    axes.set(ylabel="Relative L1 error in %, mean of frames 4 to 20", title="ns-gauss at 64x64")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("plot", type=Path)
    parser.add_argument("--minutes", type=float, default=1.0, help="of each training")
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    train, test = (
        ps.simulate("ns-gauss", trajectories=runs, seed=seed, resolution=SIZE)
        for runs, seed in ((20, 1), (4, 2))
    )
    truth = as_array(test)
    # Trainings count CPU time, so that other work on the machine takes nothing from them.
    with patch("time.perf_counter", time.process_time):
        methods = [*surrogates(options.work, train, test, options.minutes)]
        methods.append(fno(options.work, as_array(train), truth, options.minutes))
    methods += solvers(truth, test.time.values)
    seconds, points = least_seconds([method.work for method in methods], rounds=3), {}
    print_header(["Method", "", "ms a frame", "Error at frame 4, %", "At frame 20", "Mean"])
    for method, spent in zip(methods, seconds, strict=True):
        errors, cost = relative_l1(method.frames, truth).astype(float), 1e3 * spent / method.timed
        print_row(method.family, method.name, cost, errors[0], errors[-1], errors.mean())
        points.setdefault(method.family, []).append((method.name, cost, errors.mean()))
    plot(points, options.plot)


if __name__ == "__main__":
    main()
