"""The GPT beside an FNO and a patch network, trained for the same time on the same flows.

    python scripts/benchmark_surrogate.py --out benchmark

The same command continues a run that was stopped. Needs the `benchmark` dependency group.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import phaedra_stack
from measuring import print_header, print_row
from operators import Operator, PatchNetwork, Peer
from phaedra_data import TokenStore
from phaedra_data.metrics.spectral import energy_spectrum
from phaedra_stack.training.surrogate import RECIPE
from phaedra_tokenizer import PhaedraTokenizer
from simulations import simulated, tokenized

STEPS, SHOWN, LONG_STEPS = 14, [0, 3, 13], 200
RATES = [0.0003, 0.001, 0.003, 0.01, 0.03]
SEARCH_SHARE = 0.05
MODELS = ("fno", "patch", "gpt")
LABELS = {
    "gpt": "GPT",
    "patch": "Patch network",
    "fno": "FNO",
    "persistence": "Persistence",
    "tokenizer": "Tokenizer's own error",
}
Predict = Callable[[xr.Dataset, int], np.ndarray]
# A function from runs to their forecasts from frame 0, and the steps of its training.
Trained = tuple[Predict, int]


def as_array(runs: xr.Dataset) -> np.ndarray:
    """[N, T, C, H, W], with the variables by name."""
    return np.stack([runs[name].values for name in sorted(map(str, runs))], 2)


@dataclass
class Family:
    name: str
    out: Path
    trajectories: int

    def runs(self, kind: str, count: int, seed: int, frames: int = 21) -> xr.Dataset:
        return xr.load_dataset(simulated(self.out, self.name, kind, count, seed, frames=frames))

    @cached_property
    def training(self) -> np.ndarray:
        return as_array(self.runs("train", self.trajectories, 1))

    @cached_property
    def store(self) -> TokenStore:
        return tokenized(simulated(self.out, self.name, "train", self.trajectories, 1))

    def train_peer(self, model: str, rate: float, minutes: float, noisy: bool = False) -> Trained:
        kind = Operator if model == "fno" else PatchNetwork
        peer = Peer(kind, self.training, rate, minutes, noisy)
        return lambda runs, steps: peer.forecast(as_array(runs)[:, 0], steps), peer.steps

    def train_gpt(self, minutes: float) -> Trained:
        folder, settings = self.out / f"{self.name}-gpt", phaedra_stack.Settings(minutes=minutes)
        summary = phaedra_stack.train_surrogate(self.store, folder, settings, overwrite=True)
        forecaster = phaedra_stack.Forecaster.from_pretrained(folder)
        return lambda runs, steps: as_array(forecaster.forecast(runs, steps)), summary.steps

    def round_trip(self, runs: xr.Dataset, steps: int) -> np.ndarray:
        known = self.store.description.statistics
        mean, std = np.transpose([known[name] for name in sorted(known)])[..., None, None]
        tokenizer = PhaedraTokenizer.from_pretrained(self.store.manifest.tokenizer)
        tokens = tokenizer.encode(as_array(runs)[:, 1 : steps + 1], mean, std, periodic=True)
        return tokenizer.decode(tokens).numpy()


def persistence(runs: xr.Dataset, steps: int) -> np.ndarray:
    return as_array(runs)[:, [0] * steps]


def scores(predict: Predict, runs: xr.Dataset) -> dict[str, Any]:
    """All but the spectra in percent. The spectra and the drift are those of the last step."""
    truth, forecast = as_array(runs)[:, 1 : STEPS + 1], predict(runs, STEPS)
    errors = 100 * abs(forecast - truth).mean((3, 4)) / abs(truth).mean((3, 4))
    drift = abs((forecast - truth)[:, -1].mean((2, 3))) / truth.std((0, 1, 3, 4))
    velocities = [i for i, name in enumerate(sorted(map(str, runs))) if name in ("u", "v")]
    true_spectrum, spectrum = (
        sum(energy_spectrum(run[-1, i]) for run in fields for i in velocities) / (2 * len(fields))
        for fields in (truth, forecast)
    )
    return {
        "relative_l1": errors.mean((0, 2)).tolist(),
        "drift": 100 * float(drift.mean()),
        "spectrum": spectrum.tolist(),
        "true_spectrum": true_spectrum.tolist(),
    }


def energy_ratios(predict: Predict, runs: xr.Dataset) -> list[float]:
    """The least and the greatest ratio of u^2 + v^2 to the solver's, over a long rollout."""
    ours, theirs = (
        np.square(fields[:, :, -2:], dtype=float).mean((2, 3, 4))
        for fields in (predict(runs, LONG_STEPS), as_array(runs)[:, 1:])
    )
    return [float((ours / theirs).min()), float((ours / theirs).max())]


def best_rate(error_at: Callable[[float], float]) -> tuple[float, dict[float, float]]:
    """Tries the middle rates, and goes on outwards while the best lies at an end."""
    errors = {rate: error_at(rate) for rate in RATES[1:-1]}
    best = min(errors, key=errors.__getitem__)
    if further := {RATES[1]: RATES[0], RATES[-2]: RATES[-1]}.get(best):
        errors[further] = error_at(further)
    return min(errors, key=errors.__getitem__), errors


def tuned_peer(family: Family, model: str, minutes: float) -> tuple[Trained, dict[str, Any]]:
    validation = family.runs("validation", 3, 3)

    def error_of(predict: Predict) -> float:
        return float(np.nan_to_num(np.mean(scores(predict, validation)["relative_l1"]), nan=1e9))

    rate, tried = best_rate(
        lambda r: error_of(family.train_peer(model, r, minutes * SEARCH_SHARE)[0])
    )
    trained = family.train_peer(model, rate, minutes)
    # A rate that wins a short run can make a long run's rollouts blow up.
    if unstable := error_of(trained[0]) > error_of(persistence):
        rate = RATES[max(RATES.index(rate) - 1, 0)]
        trained = family.train_peer(model, rate, minutes, noisy=True)
    return trained, {"rate": rate, "tried": tried, "retrained": unstable}


def measure(family: Family, model: str, minutes: float) -> dict[str, Any]:
    """The GPT trains with its defaults, and each peer at its best rate."""
    test = family.runs("test", 8, 2)
    if model not in MODELS:
        return scores(persistence if model == "persistence" else family.round_trip, test)
    if model == "gpt":
        (predict, steps), facts = family.train_gpt(minutes), {"rate": RECIPE.rate}
    else:
        (predict, steps), facts = tuned_peer(family, model, minutes)
    energy = energy_ratios(predict, family.runs("long", 1, 4, LONG_STEPS + 1))
    return scores(predict, test) | facts | {"steps": steps, "energy": energy}


def cached(file: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if not file.exists():
        file.write_text(json.dumps(compute()))
    return json.loads(file.read_text())


def print_table(name: str, results: dict[str, dict[str, Any]]) -> None:
    errors = [f"{step + 1} step{'s' * (step > 0)}" for step in SHOWN]
    print_header([f"`{name}`", *errors, "Drift", "Spectrum", "Energy", "Rate", "Steps"])
    for model in (model for model in LABELS if model in results):
        result = results[model]
        ratio = np.divide(result["spectrum"], result["true_spectrum"])[1:33]
        trained = ["", "", ""]
        if model in MODELS:
            energy = " to ".join(f"{end:.3g}" for end in result["energy"])
            trained = [energy, f"{result['rate']:g}", f"{result['steps']:,}"]
        shown = (result["relative_l1"][step] for step in SHOWN)
        print_row(LABELS[model], *shown, result["drift"], abs(np.log10(ratio)).mean(), *trained)


def plot(results: dict[str, dict[str, dict[str, Any]]], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.4 * len(results), 3.2), layout="constrained")
    for axes, (name, own) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        wavenumbers = np.arange(1, 65)
        truth = next(iter(own.values()))["true_spectrum"]
        axes.loglog(wavenumbers, truth[1:65], "k", linewidth=2.5, label="Solver")
        for model in (model for model in LABELS if model in own and model in MODELS):
            axes.loglog(wavenumbers, own[model]["spectrum"][1:65], label=LABELS[model])
        axes.set(title=name, xlabel="Wavenumber")
    figure.axes[0].set_ylabel(f"Kinetic energy after {STEPS} steps")
    figure.axes[0].legend(frameon=False)
    figure.savefig(file, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--families", nargs="+", default=["ns-gauss", "ce-kh", "ce-crp"])
    parser.add_argument("--models", nargs="+", choices=LABELS, default=list(LABELS))
    parser.add_argument("--minutes", type=float, default=10, help="for each model and family")
    parser.add_argument("--trajectories", type=int, default=100)
    options, results = parser.parse_args(), {}
    for name in options.families:
        family = Family(name, options.out, options.trajectories)
        results[name] = {
            model: cached(
                options.out / f"{name}-{model}-{options.trajectories}-{options.minutes:g}.json",
                partial(measure, family, model, options.minutes),
            )
            for model in options.models
        }
        print_table(name, results[name])
    plot(results, options.out / "spectra.png")


if __name__ == "__main__":
    main()
