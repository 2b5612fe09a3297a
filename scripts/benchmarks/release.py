"""Single forecasts on APEBench's scenarios, beside those of the last release at equal time.

    python -m scripts.benchmarks.release --out benchmark

The release trains first, with nothing declared but the boundary. Today's code then gets as long as
the release's whole command took. Both read the store that the release wrote.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from scripts.benchmarks.apebench_data import SCENARIOS
from scripts.benchmarks.bench import Bench, Result, training_cell
from scripts.measuring import ROOT, environment_of, print_header, print_row, released_checkout

MINUTES, ROWS = 1, ("burgers-1d", "ks-32")
# It uses only what both manuals show.
PROGRAM = """
import json, os, sys, time
import numpy as np, xarray as xr
import phaedra_stack as ps

name, rank, minutes = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
train, test = (xr.load_dataset(f"{name}-{part}.nc") for part in ("train", "test"))
if not os.path.exists(store := f"{name}-released-tokens"):
    tokenizer = "physics-4" if rank == 1 else "physics-2x2"
    ps.encode(train, store, rank=rank, periodic=True, tokenizer=tokenizer, split=(0.9, 0.1, 0))
train_ar, started = ps.train_ar, time.perf_counter()
model = train_ar(store, f"{name}-released-model", minutes=minutes, overwrite=True)
cost = {"minutes": (time.perf_counter() - started) / 60, "steps": model.training.steps}
truth, axes = test.a.values[:, 1:], tuple(range(2, 2 + rank))
errors = ps.forecast(test, model, 100, periodic=True).a.values - truth
nrmse = np.sqrt((errors**2).mean(axes) / (truth**2).mean(axes)).mean(0)
print(json.dumps(cost | {"score": float(np.exp(np.log(nrmse).mean()))}))
"""


def in_checkout(bench: Bench, checkout: Path, name: str, minutes: float) -> Result:
    command = [sys.executable, "-c", PROGRAM, name, str(SCENARIOS[name].rank), str(minutes)]
    return json.loads(subprocess.check_output(command, env=environment_of(checkout), cwd=bench.out))


def main() -> None:
    bench = Bench.from_arguments(__doc__, ROWS)
    print_header(["Scenario", "The last release", "Its training", "Today", "Its training"])
    for name in bench.rows:
        bench.apebench_runs(name)
        minutes, cells = MINUTES * bench.time_share, []
        for label, checkout in (("release", released_checkout(bench.out)), ("today", ROOT)):
            result = bench.cached(
                f"{name}-{label}", partial(in_checkout, bench, checkout, name, minutes)
            )
            minutes = result["minutes"]
            cells += [f"{result['score']:.4f}", training_cell(result)]
        print_row(f"`{name}`", *cells)


if __name__ == "__main__":
    main()
