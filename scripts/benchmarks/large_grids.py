"""What a training step costs on large grids and large stores, and how well `minutes` is kept.

python -m scripts.benchmarks.large_grids --out benchmark
"""

import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import xarray as xr
from transformers import TrainerCallback

import phaedra_stack as ps
from phaedra_stack.training.data import decoded
from scripts.benchmarks.bench import Bench
from scripts.measuring import print_header, print_row

STEPS, TOKENIZER = 100, "compact-4x4"


class StepTimes(TrainerCallback):
    """The CPU time of each step from the tenth on, with the making of its batch."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.ends.append(time.process_time())
        # Validation comes at shares of the training, and so do the longer rollouts.
        control.should_training_stop |= state.global_step == STEPS

    @property
    def milliseconds(self) -> float:
        return 1e3 * float(np.diff(self.ends[10:]).mean())


def waves(out: Path, runs: int, frames: int, channels: int, size: tuple[int, int]) -> Any:
    """A store of waves that drift at their own speeds."""
    folder = out / f"waves-{runs}x{frames}x{channels}x{size[0]}x{size[1]}"
    if not folder.exists():
        run, frame, x, y = np.ix_(*(np.arange(n, dtype="f4") for n in (runs, frames, *size)))
        dims = ("sample", "time", "x", "y")
        fields = {
            f"c{c}": (dims, np.sin((x - c * frame) / 9 + run) * np.cos((y - frame) / 7 + c))
            for c in range(channels)
        }
        uncorrected = dict.fromkeys(fields, np.inf)
        ps.encode(xr.Dataset(fields), folder, tokenizer=TOKENIZER, max_error=uncorrected)
    return ps.TokenStore(folder)


def step_time(store: Any, out: Path) -> float:
    times = StepTimes()
    with mock.patch("phaedra_stack.training.surrogate.plan.Plan.stage", lambda *_, **__: iter(())):
        ps.train_ar(store, out / "model", steps=30 * STEPS, callbacks=[times], overwrite=True)
    return times.milliseconds


def main() -> None:
    bench = Bench.from_arguments(__doc__, ())
    (out := bench.out / "large").mkdir(exist_ok=True)
    print_header(["Store", "Milliseconds a training step"])
    stores = [waves(out, 1, 6, 4, size) for size in ((300, 300), (721, 1440))]
    for store in stores:
        print_row(
            f"Four channels of {'x'.join(map(str, store.description.grid.size))}",
            step_time(store, out),
        )
    many = waves(out, 40, 20, 2, (64, 64))
    print_row("800 frames of 64x64, all cached", step_time(many, out))
    with mock.patch.object(decoded, "CACHED_BYTES", 4 * many.description.frame_points * 80):
        print_row("The same, with a tenth cached", step_time(many, out))
    started = time.perf_counter()
    ps.train_ar(stores[-1], out / "model", minutes=1, overwrite=True)
    print_header(["Training on 721x1440", "Seconds"])
    print_row("`--minutes 1`", round(time.perf_counter() - started))


if __name__ == "__main__":
    main()
