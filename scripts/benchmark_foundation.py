"""`compact-flows` on its families and on a new equation, its ensembles, and a stock Llama.

python scripts/benchmark_foundation.py --out benchmark
"""

import argparse
import time
from pathlib import Path
from typing import Any

from measuring import print_header, print_row
from phaedra_data import open_source
from phaedra_data.simulate import TRAINING_FAMILIES
from phaedra_stack import Forecaster, Settings, evaluate_forecasts, train_surrogate
from simulations import simulated, tokenized

PARTS = ("families", "transfer", "llama")
STEPS, SHOWN, MEMBERS = 14, (0, 3, 13), 8
TITLES = ["1 step", "4 steps", "14 steps"]


def shown(curve: list[Any]) -> list[float]:
    return [curve[step] for step in SHOWN]


def families(out: Path, model: str) -> None:
    """Four unseen runs of each family. The ensemble's scores are of the first two."""
    forecaster, ensembles = Forecaster.from_pretrained(model), {}
    print_header(["Relative L1, %", *TITLES, "Persistence, 14 steps"])
    for family in TRAINING_FAMILIES:
        file = simulated(out, family, "test", 8, 2)
        curves = evaluate_forecasts(
            forecaster, open_source(file, select={"sample": "0:3"}), STEPS
        ).curves()
        print_row(family, *shown(curves["forecast"]), curves["persistence"][-1])
        if family in ("ns-gauss", "ce-kh", "ce-crp"):
            few = open_source(file, select={"sample": "0:1"})
            ensembles[family] = evaluate_forecasts(forecaster, few, STEPS, members=MEMBERS)
    print_header([f"{MEMBERS} members", "", *TITLES])
    for family, scores in ensembles.items():
        print_row(family, "Median forecast, relative L1, %", *shown(scores.curves()["forecast"]))
        print_row("", "CRPS, %", *shown(scores.ensemble()["relative_crps"]))
        print_row("", "Spread / error", *shown(scores.ensemble()["spread_to_error"]))


def transfer(out: Path, model: str, family: str, steps: int) -> None:
    """The same network, steps and rate for each."""
    test = open_source(simulated(out, family, "test", 8, 2))
    print_header([f"`{family}`, relative L1, %", "Trajectories", *TITLES])
    for start, count in ((model, 16), (None, 16), (None, 64)):
        store = tokenized(simulated(out, family, "train", count, 1))
        folder = out / f"{family}-{count}-{'tuned' if start else 'scratch'}-{steps}"
        train_surrogate(store, folder, Settings(steps=steps, resume=True), start=start)
        curves = evaluate_forecasts(Forecaster.from_pretrained(folder), test, STEPS).curves()
        print_row("Fine-tuned" if start else "From scratch", count, *shown(curves["forecast"]))
    print_row("Persistence", "", *shown(curves["persistence"]))


def llama(out: Path, minutes: float) -> None:
    """On 32x32 fields, whose frames are 256 tokens."""
    store = tokenized(simulated(out, "ns-gauss", "coarse-train", 100, 1, resolution=32))
    test = open_source(simulated(out, "ns-gauss", "coarse-test", 2, 2, resolution=32))
    print_header(["Relative L1, %", *TITLES, "Parameters", "Training steps", "Seconds a frame"])
    for preset in ("small", "llama"):
        folder = out / f"coarse-{preset}"
        summary = train_surrogate(store, folder, Settings(minutes=minutes), preset, overwrite=True)
        forecaster, started = Forecaster.from_pretrained(folder), time.perf_counter()
        forecaster.forecast(test, 2)
        seconds = (time.perf_counter() - started) / 4
        curves = evaluate_forecasts(forecaster, test, STEPS).curves()
        sizes = f"{forecaster.model.num_parameters():,}", f"{summary.steps:,}"
        print_row(f"`{preset}`", *shown(curves["forecast"]), *sizes, seconds)
    print_row("Persistence", *shown(curves["persistence"]), "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", default="compact-flows")
    parser.add_argument("--family", default="allen-cahn", help="the equation to fine-tune on")
    parser.add_argument("--steps", type=int, default=600, help="of each training on that equation")
    parser.add_argument("--minutes", type=float, default=1.5, help="for Llama and for its rival")
    options = parser.parse_args()
    if "families" in options.parts:
        families(options.out, options.model)
    if "transfer" in options.parts:
        transfer(options.out, options.model, options.family, options.steps)
    if "llama" in options.parts:
        llama(options.out, options.minutes)


if __name__ == "__main__":
    main()
