"""The whole stack: a surrogate is trained from scratch, and compared with its solver."""

import html
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_stack import outputs
from phaedra_stack.api.evaluation import evaluate
from phaedra_stack.api.fields import encode, simulate
from phaedra_stack.api.training import train_ar

FAMILY, TOKENIZER = "ns-gauss", "physics-2x2"
FIRST_SEED, HELD_OUT_RUNS, MEMBERS = 10, 4, 8
DEFAULT_FOLDER, REPORT = "demo", "report.html"


def demo(
    out: str | Path = DEFAULT_FOLDER,
    *,
    minutes: float = 1.0,
    trajectories: int = 12,
    resolution: int = 64,
    overwrite: bool = False,
    announce: Callable[[str], None] = print,
) -> xr.Dataset:
    """Runs every stage in the folder `out`, writes `report.html` there, and returns the scores.

    Their attributes also have `solver_frames_per_second`.

    Args:
        minutes: Of the training.
        announce: Is told when each stage begins.
    """
    out, model, report = Path(out), Path(out, "surrogate"), Path(out, REPORT)
    training, held_out = out / f"{FAMILY}-training.nc", out / f"{FAMILY}-held-out.nc"
    with outputs.claimed_folder(out, outputs.DEMO, overwrite):
        earlier = outputs.DEMO.finished(out)
        report.unlink(missing_ok=True)
        announce(f"1/4 Solving the Navier-Stokes equations for {trajectories} runs, and more")
        runs = {training: trajectories, held_out: min(trajectories, HELD_OUT_RUNS)}
        for seed, (file, count) in enumerate(runs.items(), FIRST_SEED):
            simulate(
                FAMILY, file, trajectories=count, seed=seed, resolution=resolution, overwrite=True
            )
        for file in set(earlier) - set(runs):
            file.unlink(missing_ok=True)
        announce("2/4 Tokenizing them")
        # The members' spread is set on validation runs.
        split = (0.85, 0.15, 0) if trajectories > 1 else "train"
        store = encode(training, out / "tokens", tokenizer=TOKENIZER, split=split, overwrite=True)
        announce(f"3/4 Training a surrogate from scratch for {60 * minutes:g} seconds")
        train_ar(store, model, minutes=minutes, overwrite=True)
        announce(f"4/4 Forecasting runs that it has not seen, alone and with {MEMBERS} members")
        scores = evaluate(held_out, model=model, members=MEMBERS, report=report)
        scores.attrs["solver_frames_per_second"] = _solver_speed(xr.load_dataset(held_out))
        items = "".join(f"<li>{html.escape(line)}</li>" for line in beside_the_solver(scores))
        page = report.read_text("utf-8").replace("</h1>", f"</h1>\n<ul>{items}</ul>", 1)
        report.write_text(page, "utf-8")
        return scores


def _solver_speed(runs: xr.Dataset) -> float:
    """Frames a second, when the solver makes these runs again."""
    from phaedra_data.simulate.navier_stokes import solve_navier_stokes

    starts, times = np.stack([runs.u[:, 0], runs.v[:, 0]], 1), runs.time.values[1:]
    began = time.perf_counter()
    frames = sum(1 for start in starts for _ in solve_navier_stokes(start, times))
    return frames / (time.perf_counter() - began)


def beside_the_solver(scores: xr.Dataset) -> list[str]:
    """The sentences that sum up the scores of `demo`."""
    first, last = (scores.mean("variable").isel(step=place) for place in (0, -1))
    ours, solver, steps = scores.frames_per_second, scores.solver_frames_per_second, int(last.step)
    return [
        f"Error: the surrogate is {first.relative_l1:.1f}% off the solver after one step, and "
        f"{last.relative_l1:.1f}% after {steps} (relative L1). Repeating the first frame is "
        f"{last.persistence_relative_l1:.0f}% off by then.",
        f"Members: after {steps} steps their CRPS is {last.relative_crps:.1f}%, and their spread "
        f"is {last.spread_to_error:.2f} times their error, where 1 is calibrated.",
        f"Speed: the surrogate made {ours:,.0f} frames a second, and the solver {solver:,.0f} on "
        f"one core. That is {ours / solver:.1f} times as many.",
    ]
