"""What the surrogate's benchmarks share: their flags, one way to train, and stored results."""

import argparse
import json
import time
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import phaedra_stack as ps
from phaedra_data import DataWarning, open_source
from phaedra_data.export.writer import to_xarray
from scripts.measuring import run_python
from scripts.simulations import simulated

MEMBERS, LONG_STEPS = 8, 500
Result = dict[str, Any]


@dataclass
class Bench:
    """The same command continues a run that was stopped, since each result is kept in `out`.

    Attributes:
        time_share: Of the minutes that each row names for its training.
        series: The folder with the ERA5 temperature and the rain radar.
    """

    out: Path
    rows: Collection[str] = ()
    time_share: float = 1.0
    series: Path = Path("series")

    @classmethod
    def from_arguments(cls, description: str | None, rows: Collection[str]) -> "Bench":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of: {', '.join(rows)}")
        parser.add_argument("--out", type=Path, required=True)
        parser.add_argument("--time-share", type=float, default=1, help="of each row's minutes")
        parser.add_argument("--series", type=Path, default=cls.series, help="a folder of series")
        bench = cls(**vars(parser.parse_args()))
        if unknown := set(bench.rows) - set(rows):
            parser.error(f"unknown rows: {', '.join(unknown)}")
        bench.rows = bench.rows or rows
        bench.out.mkdir(parents=True, exist_ok=True)
        warnings.simplefilter("ignore", DataWarning)
        return bench

    def cached(self, name: str, compute: Callable[[], Result]) -> Result:
        file = self.out / f"{name}-{self.time_share:g}.json"
        if not file.exists():
            file.write_text(json.dumps(compute()))
        return json.loads(file.read_text())

    def runs(
        self, family: str, kind: str, count: int, resolution: int = 128, law: int | None = None
    ) -> xr.Dataset:
        seed = {"train": 1, "test": 2, "validation": 3}[kind]
        label = kind if resolution == 128 else f"{resolution}-{kind}"
        return xr.load_dataset(
            simulated(self.out, family, label, count, seed, resolution=resolution, law=law)
        )

    def apebench_runs(self, name: str, trained: int = 50) -> tuple[xr.Dataset, xr.Dataset]:
        """The first runs to train on, and those to test."""
        train, test = (self.out / f"{name}-{part}.nc" for part in ("train", "test"))
        if not test.exists():
            run_python("-m", "scripts.benchmarks.apebench_data", self.out, name, "--runs", trained)
        return xr.open_dataset(train).isel(sample=slice(trained)), xr.open_dataset(test)

    def store(self, name: str, data: Any, **options: Any) -> Any:
        """Without a test split, where there are other runs to test on."""
        if not (folder := self.out / f"{name}-tokens").exists():
            ps.encode(data, folder, **{"split": (0.9, 0.1, 0)} | options)
        return ps.TokenStore(folder)

    def trained(self, name: str, store: Any, minutes: float, **options: Any) -> tuple[Any, Result]:
        """The model, and what its training took."""
        minutes, started = minutes * self.time_share, time.perf_counter()
        model = ps.train_ar(
            store, self.out / f"{name}-model", minutes=minutes, overwrite=True, **options
        )
        return model, {
            "minutes": (time.perf_counter() - started) / 60,
            "steps": model.training.steps,
        }


def as_array(runs: xr.Dataset, axis: int = 2) -> np.ndarray:
    """[N, T, C, *grid], with the variables by name."""
    return np.stack([runs[name].values for name in sorted(map(str, runs))], axis)


def first_variable(file: Path) -> xr.Dataset:
    source = open_source(file)
    known = source.description.only(source.description.channel_names[:1])
    name = known.channel_names[0]
    return to_xarray(known, ((*at, name, source.field(*at, name)) for at in source.frames()))


def member_scores(model: Any, data: xr.Dataset, steps: int, **options: Any) -> Result:
    """Each is a mean over the variables, and a list over the steps."""
    scores = ps.evaluate(data, model=model, steps=steps, members=MEMBERS, **options)
    shown = {"spread": scores.spread_to_error, "share": scores.crps / scores.mae}
    shown |= {"crps": scores.crps, "l1": scores.relative_l1}
    shown |= {"persistence": scores.persistence_relative_l1}
    return {name: values.mean("variable").values.tolist() for name, values in shown.items()}


def training_cell(result: Result) -> str:
    return f"{result['minutes']:.1f} min, {result['steps']:,} steps"


def range_cell(values: Collection[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}"
