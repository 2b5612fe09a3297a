"""The whole stack, on an equation that the bundled model has not seen."""

from collections.abc import Callable
from pathlib import Path

import xarray as xr

from phaedra_stack import outputs
from phaedra_stack.api.evaluation import evaluate
from phaedra_stack.api.fields import encode, simulate
from phaedra_stack.api.training import train_ar

FAMILY, PRETRAINED, TOKENIZER = "shallow-water", "compact-physics", "physics-2x2"
FIRST_SEED = 10
DEFAULT_FOLDER, REPORT = "demo", "report.html"


def demo(
    out: str | Path = DEFAULT_FOLDER,
    *,
    minutes: float = 0.5,
    trajectories: int = 4,
    resolution: int = 48,
    overwrite: bool = False,
    announce: Callable[[str], None] = print,
) -> xr.Dataset:
    """Runs every stage in the folder `out`, writes `report.html` there, and returns the scores.

    Args:
        minutes: Of the fine-tuning, and of the training from scratch that it is compared with.
        announce: Is told when each stage begins.
    """
    out, tuned, scratch = Path(out), Path(out, "surrogate"), Path(out, "from-scratch")
    training, held_out = out / f"{FAMILY}-training.nc", out / f"{FAMILY}-held-out.nc"
    with outputs.claimed_folder(out, outputs.DEMO, overwrite):
        (out / REPORT).unlink(missing_ok=True)
        announce(f"1/5 Simulating {trajectories} runs of rotating shallow water, and more to test")
        runs = {training: trajectories, held_out: min(trajectories, 3)}
        for seed, (file, count) in enumerate(runs.items(), FIRST_SEED):
            simulate(
                FAMILY, file, trajectories=count, seed=seed, resolution=resolution, overwrite=True
            )
        announce("2/5 Tokenizing them")
        store = encode(training, out / "tokens", tokenizer=TOKENIZER, split="train", overwrite=True)
        announce(f"3/5 Fine-tuning {PRETRAINED} for {60 * minutes:g} seconds")
        train_ar(store, tuned, minutes=minutes, from_=PRETRAINED, overwrite=True)
        announce("4/5 Training another model from scratch, for as long")
        train_ar(store, scratch, minutes=minutes, overwrite=True)
        announce("5/5 Forecasting the runs that they have not seen")
        return evaluate(held_out, model=tuned, against=scratch, report=out / REPORT)
