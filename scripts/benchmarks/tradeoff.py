"""Error against time a frame on `ns-gauss` at 64x64, for surrogates, an FNO and the solver.

    OMP_NUM_THREADS=1 python -m scripts.benchmarks.tradeoff --out benchmark

It needs the extra `onnx` and the `benchmark` dependency group. The trained models are kept, so a
second call only times them again.
"""

import pickle
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import xarray as xr
from scipy.signal import resample

import phaedra_stack as ps
from phaedra_data import open_source
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_data.simulate import navier_stokes
from scripts.benchmarks.bench import Bench
from scripts.benchmarks.operators import Peer
from scripts.measuring import least_seconds, onnx_rollout, print_header, print_row

MINUTES, SIZE, FRAMES, LONG = 1, 64, 20, 4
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
            ps.train_ar(store, folder, minutes=minutes, overwrite=True)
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
    trained = partial(Peer, runs, symmetries=[Symmetry.identity(2)])

    def scored(peer: Peer, runs: np.ndarray) -> np.ndarray:
        return peer.forecast(runs[:, 0], FRAMES)[:, SCORED - 1]

    if not file.exists():
        errors = {
            rate: relative_l1(scored(trained(rate, minutes / 4), held_out), held_out).mean()
            for rate in FNO_RATES
        }
        peer = trained(min(errors, key=errors.__getitem__), minutes)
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


def main() -> None:
    bench = Bench.from_arguments(__doc__, ())
    (work := bench.out / "tradeoff").mkdir(exist_ok=True)
    minutes = MINUTES * bench.time_share
    train, test = (
        ps.simulate("ns-gauss", trajectories=runs, seed=seed, resolution=SIZE)
        for runs, seed in ((20, 1), (4, 2))
    )
    truth = as_array(test)
    # Trainings count CPU time, so that other work on the machine takes nothing from them.
    with patch("time.perf_counter", time.process_time):
        methods = [*surrogates(work, train, test, minutes)]
        methods.append(fno(work, as_array(train), truth, minutes))
    methods += solvers(truth, test.time.values)
    seconds = least_seconds([method.work for method in methods], rounds=3)
    print_header(["Method", "Setting", "ms a frame", "Error at frame 4, %", "At frame 20", "Mean"])
    for method, spent in zip(methods, seconds, strict=True):
        errors, cost = relative_l1(method.frames, truth).astype(float), 1e3 * spent / method.timed
        print_row(method.family, method.name, cost, errors[0], errors[-1], errors.mean())


if __name__ == "__main__":
    main()
