"""Single forecasts on APEBench's scenarios, beside those of an earlier release at equal time.

    git worktree add ../release b98613f
    python -m scripts.benchmarks.release --release ../release --out benchmark

The release trains first, with nothing declared. Today's code then gets as long as the release's
whole command took, since `--minutes` now covers that. Both read the store that the release wrote.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import xarray as xr
from apebench_bench import APEBENCH, apebench_files, apebench_score

import phaedra_stack as ps
from scripts.benchmarks.bench import Bench, Result
from scripts.measuring import print_header, print_row


def train_and_score(out: Path, name: str, minutes: float, runs: int) -> Result:
    """Uses only what both releases' manuals show."""
    rank, store = APEBENCH[name][0], out / f"{name}-{runs}-runs"
    train, test = (xr.open_dataset(out / f"{name}-{part}.nc") for part in ("train", "test"))
    if not store.exists():
        tokenizer = "physics-4" if rank == 1 else "physics-2x2"
        kept = train.isel(sample=slice(runs))
        ps.encode(kept, store, rank=rank, tokenizer=tokenizer, split=(0.86, 0.14, 0))
    train_ar, started = ps.train_ar, time.perf_counter()
    model = train_ar(store, out / f"{name}-model", minutes=minutes, overwrite=True)
    cost = {"minutes": (time.perf_counter() - started) / 60, "steps": model.training.steps}
    return cost | {"score": apebench_score(model.forecast(test.load(), 100), test)}


def in_checkout(checkout: Path, *arguments: object) -> Result:
    paths = [checkout / "src", *checkout.glob("packages/*/src")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, __file__, "--one", *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="a checkout of it")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=APEBENCH, default=APEBENCH)
    parser.add_argument("--minutes", type=float, default=1, help="of the release's training")
    parser.add_argument("--trajectories", type=int, default=50, help="to train on, at most")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.out, "release", options.minutes, options.trajectories)
    print_header(
        ["APEBench", "The release", "Its minutes", "Today", "Its minutes", "Best published"]
    )
    for name in options.rows:
        apebench_files(bench, name)
        minutes, cells = options.minutes, []
        for label, checkout in (("release", options.release), ("today", Path(__file__).parents[1])):
            arguments = (checkout.resolve(), options.out, name, minutes, options.trajectories)
            result = bench.cached(f"{name}-{label}", lambda given=arguments: in_checkout(*given))
            minutes = result["minutes"]
            cells += [f"{result['score']:.4f}", f"{minutes:.1f} ({result['steps']:,} steps)"]
        print_row(name, *cells, f"{APEBENCH[name][2]:.3f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        out, name, minutes, runs = sys.argv[2:]
        print(json.dumps(train_and_score(Path(out), name, float(minutes), int(runs))))
    else:
        main()
