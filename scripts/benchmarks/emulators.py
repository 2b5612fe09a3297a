"""The 15 scenarios in APEBench's figure, with the defaults and nothing declared.

    python -m scripts.benchmarks.emulators --out benchmark

It needs the `apebench` dependency group. A result within a factor of two of the best published
gets three seeds.
"""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from scripts.benchmarks.apebench_data import SCENARIOS, STEPS
from scripts.benchmarks.bench import Bench, Result, as_array, training_cell
from scripts.measuring import print_header, print_row

MINUTES, SEEDS = 10, 3
# APEBench has 50 runs to train on. A training of a few minutes cannot decode that many large ones.
ALL_RUNS, FEW_RUNS, LARGE_FRAME, FEW_MINUTES = 50, 12, 10_000, 5


def scores(model: Any, name: str, test: xr.Dataset) -> Result:
    """Geometric means over the steps: of APEBench's own nRMSE, and of that of pooled channels."""
    metric = SCENARIOS[name].made().get_metric_fns()["mean_nRMSE"]
    own, pooled = [], []
    for first in range(0, test.sizes["sample"], 10):
        runs = test.isel(sample=slice(first, first + 10)).load()
        truth, forecast = (
            as_array(runs)[:, 1:],
            as_array(model.forecast(runs.isel(time=[0]), STEPS)),
        )
        pairs = [(forecast[:, step], truth[:, step]) for step in range(STEPS)]
        own.append([metric(*pair) for pair in pairs])
        pooled.append([metric(*(x.reshape(len(x), 1, -1) for x in pair)) for pair in pairs])
    means = (float(np.exp(np.log(np.mean(x, 0)).mean())) for x in (own, pooled))
    return dict(zip(("own", "pooled"), means, strict=True))


def measured(bench: Bench, name: str, seed: int) -> Result:
    scenario = SCENARIOS[name]
    is_short = MINUTES * bench.time_share < FEW_MINUTES
    is_large = scenario.points**scenario.rank > LARGE_FRAME
    train, test = bench.apebench_runs(name, FEW_RUNS if is_short and is_large else ALL_RUNS)
    store = bench.store(name, train, rank=scenario.rank)
    model, result = bench.trained(name, store, MINUTES, seed=seed)
    return result | {"runs": train.sizes["sample"]} | scores(model, name, test)


def rounded(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def main() -> None:
    bench = Bench.from_arguments(__doc__, SCENARIOS)
    titles = ["Training", "Runs", "Ours", "With pooled channels", "Best published", "Ours / theirs"]
    print_header(["Scenario", "Grid", *titles])
    for name in bench.rows:
        scenario, each = SCENARIOS[name], []
        while len(each) < SEEDS and (not each or 0.5 < each[0]["own"] / scenario.published < 2):
            each.append(
                bench.cached(f"{name}-{len(each)}", partial(measured, bench, name, len(each)))
            )
        own, pooled = ([one[key] for one in each] for key in ("own", "pooled"))
        seeds = f" ({rounded(min(own))} to {rounded(max(own))})" * (len(each) > 1)
        print_row(
            *(scenario.title, "x".join([str(scenario.points)] * scenario.rank)),
            *(training_cell(each[0]), each[0]["runs"], rounded(np.mean(own)) + seeds),
            *(rounded(np.mean(pooled)), f"{scenario.published:.3f}"),
            rounded(np.mean(own) / scenario.published),
        )


if __name__ == "__main__":
    main()
