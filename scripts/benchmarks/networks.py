"""The draft, the GPT and a stock Llama at equal time, and the GPT's loss against size and compute.

python -m scripts.benchmarks.networks --out benchmark
"""

import time
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

import phaedra_stack as ps
from phaedra_ar import PRESETS
from phaedra_ar.tokens.codec import StandardCodec
from scripts.benchmarks.bench import Bench, Result, as_array, training_cell
from scripts.measuring import least_seconds, print_header, print_row

MINUTES, STEPS, TOKENIZER = 10, 14, "compact-4x4"
NETWORKS = {"draft": {}, "gpt": {"network": "gpt"}, "llama": {"preset": "llama"}}
# The family, its side, and the runs to train on and to test.
PROBLEMS = {
    "ns-32": ("ns-gauss", 32, 200, 4),
    "ns-128": ("ns-gauss", 128, 40, 6),
    "crp-128": ("ce-crp", 128, 40, 6),
}
COMPARED = {"ns-32": list(NETWORKS), "ns-128": ["gpt"], "crp-128": ["draft", "gpt"]}
# The authors' jumps, in frames, as far as they add up to the same 14.
JUMPS = (6, 6, 2)
# The width and the blocks of each size, and the steps of each training.
SIZES, BUDGETS = ((32, 4), (64, 6), (128, 6)), (400, 1200, 3600)


def runs_and_store(bench: Bench, problem: str) -> tuple[xr.Dataset, xr.Dataset, Any]:
    family, side, *counts = PROBLEMS[problem]
    train, test = (
        bench.runs(family, *x, side) for x in zip(("train", "test"), counts, strict=True)
    )
    return train, test, bench.store(f"{family}-{side}", train, tokenizer=TOKENIZER)


def scored(bench: Bench, problem: str, network: str) -> Result:
    _, test, store = runs_and_store(bench, problem)
    model, result = bench.trained(f"{problem}-{network}", store, MINUTES, **NETWORKS[network])
    scores = ps.evaluate(test, model=model, steps=STEPS).mean("variable", keep_attrs=True)
    result |= {"errors": scores.relative_l1.values.tolist(), "bits": scores.bits_per_token}
    result |= {"persistence": scores.persistence_relative_l1.values.tolist()}
    result |= {"speed": scores.frames_per_second, "weights": model.model.num_parameters()}
    return result | ({"generate": generate_over_rollout(model, test)} if network == "gpt" else {})


def generate_over_rollout(model: Any, runs: xr.Dataset) -> float:
    source = model.sources[0]
    fields = source.standardised(as_array(runs)[:1, :1])
    ids = source.layout.to_sequence(StandardCodec(model.tokenizer).encode(fields, source.layout))
    calls = [
        partial(model.model.generate, ids, max_new_tokens=source.layout.frame_length),
        partial(model.model.rollout, ids, 1),
    ]
    if not torch.equal(*(call() for call in calls)):
        raise SystemExit("generate and rollout give other ids.")
    return float(np.divide(*least_seconds(calls, 5)))


def with_jumps(bench: Bench) -> Result:
    """Each run is cut into random jumps twice over, and the GPT is told each jump's length."""
    train, test, _ = runs_and_store(bench, "crp-128")
    rng, folder = np.random.default_rng(0), bench.out / "jumps"
    folder.mkdir(exist_ok=True)
    for number in range(2 * train.sizes["sample"]):
        frames = np.cumsum([0, *rng.choice((2, 4, 6), 10)])
        run = train.isel(sample=number // 2, time=frames[frames < train.sizes["time"]])
        run.to_netcdf(folder / f"run-{number}.nc")
    store = bench.store("jumps", folder, tokenizer=TOKENIZER, join="samples")
    model, result = bench.trained("jumps", store, MINUTES, network="gpt")
    leads = test.time.values[np.cumsum(JUMPS)] - test.time.values[0]
    last = as_array(model.forecast(test.isel(time=[0]), leads=leads))[:, -1]
    truth = as_array(test)[:, STEPS]
    error = 100 * (abs(last - truth).mean((2, 3)) / abs(truth).mean((2, 3))).mean()
    return result | {"errors": [np.nan, float(error)]}


def scaled(bench: Bench, width: int, blocks: int, steps: int) -> Result:
    _, test, store = runs_and_store(bench, "ns-32")
    PRESETS["scaled"] = {"hidden_size": width, "num_hidden_layers": blocks}
    started, folder = time.process_time(), bench.out / f"scaled-{width}-model"
    model = ps.train_ar(store, folder, network="gpt", preset="scaled", steps=steps, overwrite=True)
    cost = {"seconds": time.process_time() - started, "weights": model.model.num_parameters()}
    return cost | {"bits": ps.evaluate(test, model=model, steps=1).bits_per_token}


def main() -> None:
    pairs = [(problem, network) for problem in PROBLEMS for network in COMPARED[problem]]
    rows = {f"{problem}-{network}": (problem, network) for problem, network in pairs}
    bench = Bench.from_arguments(__doc__, [*rows, "jumps", "scaling"])
    titles = ["Relative L1 after 1 step, %", "After 14", "Bits a token", "Frames a second"]
    print_header(["Problem", "Network", "Training", *titles])
    ratios = {}
    for name, (problem, network) in ((name, rows[name]) for name in bench.rows if name in rows):
        one = bench.cached(f"networks-{name}", partial(scored, bench, problem, network))
        family, side, *_ = PROBLEMS[problem]
        title, (first, *_, last) = f"`{family}`, {side}x{side}", one["errors"]
        if network == COMPARED[problem][0]:
            print_row(
                title, "Persistence", "", one["persistence"][0], one["persistence"][-1], "", ""
            )
        print_row(
            title, f"`{network}`", training_cell(one), first, last, one["bits"], round(one["speed"])
        )
        ratios |= {title: one["generate"]} if "generate" in one else {}
    if "jumps" in bench.rows:
        one = bench.cached("networks-jumps", partial(with_jumps, bench))
        cells = ("`gpt`, jumps of 6, 6 and 2", training_cell(one), "", one["errors"][-1], "", "")
        print_row("`ce-crp`, 128x128", *cells)
    print_header(["The GPT on", "A frame's time in `generate` over that in `rollout`"])
    for title, ratio in ratios.items():
        print_row(title, ratio)
    print_header(["Weights", "Steps", "CPU seconds", "Bits a token"])
    for width, blocks in SIZES if "scaling" in bench.rows else ():
        for steps in (round(budget * bench.time_share) for budget in BUDGETS):
            one = bench.cached(
                f"scaled-{width}-{steps}", partial(scaled, bench, width, blocks, steps)
            )
            print_row(f"{one['weights']:,}", steps, round(one["seconds"]), one["bits"])


if __name__ == "__main__":
    main()
