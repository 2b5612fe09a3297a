"""What the surrogate's benchmarks share: one way to encode and train, and results kept on disk."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import phaedra_stack as ps
from phaedra_data import open_source
from phaedra_stack.runtime import default_tokenizer
from scripts.simulations import simulated

STATES = ("fields", "tokens")
Result = dict[str, Any]


@dataclass
class Bench:
    """Every training lasts `time_share` of the minutes that its row names."""

    out: Path
    tokenizer: str
    time_share: float = 1.0
    trajectories: int = 100
    test_runs: int = 6

    def cached(self, name: str, compute: Callable[[], Result]) -> Result:
        file = self.out / f"{name}-{self.tokenizer}-{self.trajectories}-{self.time_share:g}.json"
        if not file.exists():
            file.write_text(json.dumps(compute()))
        return json.loads(file.read_text())

    def runs(self, family: str, kind: str, count: int | None = None, **options: Any) -> xr.Dataset:
        seed = {"train": 1, "test": 2, "validation": 3}[kind]
        count = count or {"train": self.trajectories, "test": 8, "validation": 3}[kind]
        return xr.load_dataset(simulated(self.out, family, kind, count, seed, **options))

    def store(self, name: str, data: Any, rank: int = 2, split: Any = (0.9, 0.1, 0)) -> Any:
        tokenizer = default_tokenizer(1) if rank == 1 else self.tokenizer
        if not (folder := self.out / f"{name}-{tokenizer}-{self.trajectories}").exists():
            ps.encode_source(open_source(data, rank=rank), folder, tokenizer, split=split)
        return ps.TokenStore(folder)

    def trained(self, name: str, store: Any, minutes: float, **options: Any) -> tuple[Any, Result]:
        """The model, and what its training took. `wall` includes what comes before and after."""
        folder, started = self.out / f"{name}-model", time.perf_counter()
        settings = ps.Settings(minutes=minutes * self.time_share)
        summary = ps.train_surrogate(store, folder, settings, overwrite=True, **options)
        cost = {"minutes": settings.minutes, "wall": (time.perf_counter() - started) / 60}
        model = ps.Forecaster.from_pretrained(folder)
        return model, cost | {"steps": summary.steps, "state": str(model.sources[0].state)}


def as_array(runs: xr.Dataset, axis: int = 2) -> np.ndarray:
    """[N, T, C, *grid], with the variables by name."""
    return np.stack([runs[name].values for name in sorted(map(str, runs))], axis)


def ensemble_scores(model: Any, runs: xr.Dataset, steps: int, **options: Any) -> Result:
    """Of eight members: the extremes over the steps, each a mean over the variables."""
    scores = ps.evaluate_forecasts(model, open_source(runs), steps, members=8, **options)
    table = scores.to_xarray()
    spread, share = (x.mean("variable") for x in (table.spread_to_error, table.crps / table.mae))
    return {"spread": [float(spread.min()), float(spread.max())], "crps_to_mae": float(share.max())}


def training_cell(result: Result) -> str:
    wall = f" ({result['wall']:.1f})" if "wall" in result else ""
    return f"{result['minutes']:g}{wall} min, {result['steps']:,} steps"


def both_states(result: Result, spelled: Callable[[Any], str]) -> list[str]:
    """The model's own choice is in bold."""
    return [("**{}**" if s == result["state"] else "{}").format(spelled(result[s])) for s in STATES]
