"""A stock Llama beside the default surrogate, on the same tokens and for the same time.

python scripts/benchmark_llama.py --out benchmark
"""

import argparse
import time
from pathlib import Path
from typing import Any

from measuring import print_header, print_row
from phaedra_data import open_source
from phaedra_stack import Forecaster, Settings, evaluate_forecasts, train_surrogate
from simulations import simulated, tokenized

STEPS, SHOWN, TITLES = 14, (0, 3, 13), ["1 step", "4 steps", "14 steps"]


def shown(curve: list[Any]) -> list[float]:
    return [curve[step] for step in SHOWN]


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=1.5, help="for each of the two")
    llama(**vars(parser.parse_args()))
