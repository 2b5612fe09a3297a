"""Ensembles of the draft beside its single forecasts, and rollouts of 500 steps.

    python -m scripts.benchmarks.members --out benchmark

The turbulence needs the `apebench` dependency group.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from scripts.benchmarks.bench import (
    LONG_STEPS,
    Bench,
    Result,
    member_scores,
    range_cell,
    training_cell,
)
from scripts.measuring import print_header, print_row

# The runs to train on, and the minutes.
FLOWS = {"ce-kh": (30, 3)}


def flow(bench: Bench, family: str) -> Result:
    count, minutes = FLOWS[family]
    train, test = bench.runs(family, "train", count, 64), bench.runs(family, "test", 4, 64)
    model, result = bench.trained(f"{family}-64", bench.store(f"{family}-64", train), minutes)
    result |= member_scores(model, test, 14)
    if family != "ce-kh":
        return result
    start = test.isel(sample=slice(2), time=[0])

    def energy(fields: xr.Dataset) -> xr.DataArray:
        return (fields.rho * (fields.u**2 + fields.v**2)).mean(["x", "y"])

    def described(run: xr.Dataset) -> str:
        ratios = (energy(run) / energy(start).isel(time=0, drop=True)).values.ravel()
        return f"Density over {run.rho.min():.2f}, kinetic energy {range_cell(ratios)}"

    return result | long_runs(model, start, described)


def long_runs(model: Any, start: xr.Dataset, described: Callable[[xr.Dataset], str]) -> Result:
    runs = (model.forecast(start, LONG_STEPS, members=members) for members in (None, 2))
    return {"long": list(map(described, runs)), "bounded": bool(model.sources[0].envelope)}


def ring_energies(frames: np.ndarray) -> np.ndarray:
    """The mean energy at each whole wavenumber from 1 to the grid's highest."""
    side = frames.shape[-1]
    rings = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side, 1 / side)] * 2)).round().astype(int)
    power = np.square(abs(np.fft.fft2(frames.reshape(-1, side, side)))).mean(0)
    return np.bincount(rings.ravel(), power.ravel())[1 : side // 2 + 1]


def turbulence(bench: Bench, network: str = "draft", minutes: float = 2) -> Result:
    train, test = (runs.load() for runs in bench.apebench_runs("turbulence"))
    store = bench.store("turbulence", train)
    model, result = bench.trained(f"turbulence-{network}", store, minutes, network=network)

    def described(run: xr.Dataset) -> str:
        late = run.a.values[..., LONG_STEPS // 4 :, :, :]
        ratios = ring_energies(late) / ring_energies(train.a.values)
        return f"Spectrum off by {np.expm1(abs(np.log(ratios)).mean()):.0%}"

    result |= member_scores(model, test, 8, every=30)
    return result | long_runs(model, test.isel(time=[0]), described)


ROWS = {
    "turbulence": ("Coarse turbulence", turbulence),
    "turbulence-gpt": ("The same by the GPT", partial(turbulence, network="gpt", minutes=5)),
    **{name: (f"`{name}`", partial(flow, family=name)) for name in FLOWS},
}


def main() -> None:
    bench = Bench.from_arguments(__doc__, ROWS)
    results = {
        ROWS[n][0]: bench.cached(f"members-{n}", partial(ROWS[n][1], bench)) for n in bench.rows
    }
    print_header(["Problem", "Training", "Spread / error", "CRPS / MAE, mean", "At the worst step"])
    for title, one in results.items():
        shares = np.mean(one["share"]), max(one["share"])
        print_row(title, training_cell(one), range_cell(one["spread"]), *shares)
    print_header([f"{LONG_STEPS} steps", "Single forecast", "Members", "Has an envelope"])
    for title, one in ((title, one) for title, one in results.items() if "long" in one):
        print_row(title, *one["long"], "Yes" if one["bounded"] else "No")


if __name__ == "__main__":
    main()
