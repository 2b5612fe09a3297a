"""Times forecasts against those of the last release and against solvers, all in one run.

    python -m scripts.benchmarks.speed --out benchmark

It needs the extra `onnx` and the `apebench` dependency group, and nothing else may run meanwhile.
Speed does not depend on the weights, so they are trained for only a few steps.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from scripts.measuring import (
    environment_of,
    least_seconds,
    onnx_rollout,
    print_header,
    print_row,
    released_checkout,
)

ROUNDS, SOLVER_FRAMES, SOLVER_STEPS_A_FRAME, MATRIX_SIDE = 5, 10, 5, 1024


class Case(NamedTuple):
    """A forecast of `ns-gauss`. With only `u` at 32x32, it has the shape of coarse turbulence."""

    size: int
    steps: int
    runs: int = 1
    members: int | None = None
    variables: str = "uv"

    @property
    def frames(self) -> int:
        return self.steps * self.runs * (self.members or 1)

    @property
    def model(self) -> str:
        return f"{self.variables}-{self.size}"


CASES = {
    "One run at 64x64": Case(64, 30),
    "One run at 128x128": Case(128, 15),
    "16 runs at 32x32": Case(32, 8, runs=16),
    "16 members at 32x32": Case(32, 8, members=16),
}
TURBULENCE = Case(32, 100, variables="u")


@cache
def model_and_start(work: Path, name: str) -> tuple[Any, Any]:
    """With whichever checkout this process has on its path."""
    import phaedra_stack as ps

    variables, size = name.split("-")
    runs = ps.simulate("ns-gauss", trajectories=3, resolution=int(size), frames=3)[list(variables)]
    if not (work / name / "forecaster.json").exists():
        work.mkdir(parents=True, exist_ok=True)
        store = ps.encode(runs, work / f"{name}-tokens", tokenizer="compact-4x4", overwrite=True)
        ps.train_ar(store, work / name, steps=2, overwrite=True)
    return ps.Forecaster.from_pretrained(work / name), runs.isel(time=[0])


@cache
def forecast(work: Path, case: Case) -> Callable[[], object]:
    from phaedra_data import open_source

    model, start = model_and_start(work, case.model)
    source = open_source(start.isel(sample=[0] * case.runs))
    return partial(model.forecast, source, case.steps, members=case.members, state="fields")


def exported(work: Path, case: Case, threads: int = 1) -> Callable[[], object]:
    import phaedra_stack as ps

    (model, start), file = model_and_start(work, case.model), work / f"{case.model}.onnx"
    if not file.exists():
        ps.export(model, file)
    frame = np.stack([start[name][0] for name in case.variables], 1).astype(np.float32)
    return onnx_rollout(file, np.stack([frame] * case.runs), case.steps, threads)


def runge_kutta(size: int) -> Callable[[], object]:
    """The project's pseudo-spectral solver, with a fixed number of steps a frame."""
    from phaedra_data.simulate.navier_stokes import solve_navier_stokes
    from phaedra_data.simulate.starts import gaussian_vortices

    start, cells = gaussian_vortices(np.random.default_rng(0), size), 0.01
    # The flow moves so few cells in a frame that its speed, and so the count of steps, stays.
    times = cells * np.arange(1, SOLVER_FRAMES + 1) / (size * abs(start).sum(0).max())
    courant = cells / (SOLVER_STEPS_A_FRAME - 0.5)

    def run() -> None:
        with patch("phaedra_data.simulate.navier_stokes.COURANT", courant):
            list(solve_navier_stokes(start, times))

    return run


def turbulence() -> Callable[[], object]:
    import exponax
    import jax

    from scripts.benchmarks.apebench_data import SOLVED_POINTS, turbulence_solver

    start = exponax.ic.RandomTruncatedFourierSeries(2)(SOLVED_POINTS, key=jax.random.PRNGKey(0))
    solver = turbulence_solver()
    return lambda: [solver(start).block_until_ready() for _ in range(SOLVER_FRAMES)]


def serve(work: Path) -> None:
    """Times the case that each line of the input names, for the process that started this one."""
    for name in map(str.strip, sys.stdin):
        with redirect_stdout(sys.stderr):
            [seconds] = least_seconds([forecast(work, CASES[name])], 1)
        print(seconds, flush=True)


def server(stack: ExitStack, out: Path) -> Callable[[str], float]:
    """Starts the last release, and gives a function that has it time a case."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", __spec__.name, "--out", out, "--serve"]
    child = subprocess.Popen(command, env=environment_of(released_checkout(out)), **pipes)
    stack.enter_context(child)

    def seconds(name: str) -> float:
        print(name, file=child.stdin, flush=True)
        return float(child.stdout.readline())

    return seconds


def milliseconds(*rivals: tuple[Callable[[], float], int]) -> list[float]:
    """Each rival gives its seconds for that many frames. They take turns, and the best counts."""
    rounds = [[1e3 * seconds() / frames for seconds, frames in rivals] for _ in range(ROUNDS)]
    return np.min(rounds, 0).tolist()


def here(timed: Callable[[], object], frames: int) -> tuple[Callable[[], float], int]:
    return lambda: least_seconds([timed], 1)[0], frames


def one_core(work: Path) -> None:
    import torch

    from phaedra_ar.grid.patches import sites_of

    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE)
    rate = 2 * MATRIX_SIDE**3 / least_seconds([lambda: matrix @ matrix], 4 * ROUNDS)[0]

    def row(name: str, case: Case, rival: str, ours: float, theirs: float) -> None:
        blocks = model_and_start(work, case.model)[0].model.network.drafter.frame.blocks
        weights = sum(one.mlp.up.weight.numel() + one.mlp.down.weight.numel() for one in blocks)
        share = 2 * weights * sites_of([case.size] * 2) / (ours / 1e3) / rate
        print_row(name, ours, rival, theirs, f"{theirs / ours:.1f}", f"{share:.0%}")

    print_header(
        ["Forecast", "ms a frame", "Against", "Its ms", "Ratio", f"Of {rate / 1e9:.0f} GFLOP/s"]
    )
    with ExitStack() as stack:
        earlier = server(stack, work.parent)
        for name, case in CASES.items():
            rivals = [(partial(earlier, name), case.frames)]
            if is_first := case.size == 64:
                rivals += [here(exported(work, case), case.frames)]
                rivals += [here(runge_kutta(case.size), SOLVER_FRAMES)]
            ours, theirs, *more = milliseconds(here(forecast(work, case), case.frames), *rivals)
            row(name, case, "The last release", ours, theirs)
            if is_first:
                row(f"{name}, exported", case, "The last release", more[0], theirs)
                row(f"{name}, exported", case, "RK4 in SciPy", *more)
        ours = here(exported(work, TURBULENCE), TURBULENCE.frames)
        times = milliseconds(ours, here(turbulence(), SOLVER_FRAMES))
        row("Coarse turbulence, exported", TURBULENCE, "Its solver", *times)


def two_cores(work: Path) -> None:
    """By the clock on the wall, so nothing else may run meanwhile."""
    import torch

    def in_torch(work: Path, case: Case, threads: int) -> Callable[[], object]:
        timed = forecast(work, case)
        return lambda: (torch.set_num_threads(threads), timed())

    print_header(["Forecast", "ms a frame on one core", "On two", "Ratio"])
    for name, runner, case in (
        ("One run at 128x128", in_torch, Case(128, 20)),
        ("64 runs at 32x32", in_torch, Case(32, 8, runs=64)),
        ("16 runs at 64x64, exported", exported, Case(64, 8, runs=16)),
    ):
        works = [runner(work, case, threads) for threads in (1, 2)]
        one, two = (1e3 * x / case.frames for x in least_seconds(works, ROUNDS, time.perf_counter))
        print_row(name, one, two, one / two)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    # The models are barely trained, and say so.
    warnings.simplefilter("ignore")
    if options.serve:
        return serve(options.out / "speed-before")
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    one_core(options.out / "speed")
    two_cores(options.out / "speed")


if __name__ == "__main__":
    main()
