"""The whole stack on a simulated flow: simulate, tokenize, fine-tune, forecast, report."""

from collections.abc import Callable
from pathlib import Path

import xarray as xr

from phaedra_stack import outputs
from phaedra_stack.api.evaluation import evaluate
from phaedra_stack.api.fields import encode, simulate
from phaedra_stack.api.training import train_ar
from phaedra_stack.training.settings import Settings

FAMILY, PRETRAINED = "ns-gauss", "compact-flows"
# The pretrained model saw the runs of seed 1.
FIRST_SEED = 10
DEFAULT_FOLDER, REPORT = "demo", "report.html"


def demo(
    out: str | Path = DEFAULT_FOLDER,
    *,
    minutes: float = 0.6,
    trajectories: int = 12,
    resolution: int = 128,
    overwrite: bool = False,
    announce: Callable[[str], None] = print,
) -> xr.Dataset:
    """Runs every stage in the folder `out`, writes `report.html` there, and returns the scores.

    Args:
        announce: Is told when each stage begins.
    """
    # Half the usual rate, since the model knows this family already.
    out, settings = Path(out), Settings(minutes=minutes, learning_rate=0.0015)
    training, held_out = out / f"{FAMILY}-training.nc", out / f"{FAMILY}-held-out.nc"
    with outputs.claimed_folder(out, outputs.DEMO, overwrite):
        (out / REPORT).unlink(missing_ok=True)
        announce(
            f"1/4 Simulating {trajectories} incompressible flows to train on, and more to test"
        )
        runs = {training: trajectories, held_out: max(1, trajectories // 4)}
        for seed, (file, count) in enumerate(runs.items(), FIRST_SEED):
            simulate(
                FAMILY, file, trajectories=count, seed=seed, resolution=resolution, overwrite=True
            )
        announce("2/4 Tokenizing them")
        store = encode(training, out / "tokens", split="train", overwrite=True)
        announce(f"3/4 Fine-tuning {PRETRAINED} for {60 * minutes:g} seconds")
        train_ar(store, out / "surrogate", settings=settings, from_=PRETRAINED, overwrite=True)
        announce("4/4 Forecasting the flows that it has not seen")
        return evaluate(held_out, model=out / "surrogate", report=out / REPORT)
