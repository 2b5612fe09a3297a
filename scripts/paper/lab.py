"""The experiments' models and scores. Each is made when it is first needed, and kept on disk."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from joblib import Parallel, delayed
from transformers.utils import logging

from phaedra_data import Source, open_source
from phaedra_stack import (
    Forecaster,
    Settings,
    evaluate_forecasts,
    evaluate_tokenizer,
    train_surrogate,
)
from phaedra_stack.outputs import new_file
from phaedra_stack.runtime import on_main
from phaedra_stack.training.tokenizer import train_tokenizer
from phaedra_tokenizer import PhaedraConfig
from scripts.paper.data import OD1, OD2, Data, users_files
from scripts.simulations import tokenized

FORECAST_STEPS = 14
GROUPS = {"OD1": OD1, "OD2": OD2}
# The presets that do better on the compact backbone at another rate than the recipe's 0.003.
RATES = dict.fromkeys(("continuous", "vq-vae", "vq-vae-2", "residual-ablation"), 0.006)
# FSQ has no commitment term, so on that backbone its tanh saturates at the paper's scale of 10.
SCALES = {"fsq": 1.0}
_MULTIPLIERS = {2: [2, 4], 4: [2, 2, 4], 8: [1, 2, 4, 4], 16: [1, 2, 2, 4, 4]}


class Run(NamedTuple):
    """One tokenizer's training. Without a `rate`, it has that of `RATES` or else its recipe's."""

    preset: str
    dataset: str = "flows"
    patch: int = 4
    amplitudes: int = 1024
    seed: int = 0
    rate: float | None = None
    whitening: float | None = None

    @property
    def name(self) -> str:
        return "-".join(str(part) for part in self if part is not None)


@dataclass(frozen=True)
class Lab:
    """A test is `ID`, `validation`, `OD1`, `OD2` or one of their families, `forecasts`, or a kind
    of the user's `files`."""

    out: Path
    data: Data
    files: dict[str, list[str]]
    jobs: int = 1

    def with_steps(self, steps: int, folder: str) -> "Lab":
        """Keeps its models and scores in a subfolder, and shares the data."""
        data = replace(self.data, size=replace(self.data.size, steps=steps))
        return replace(self, out=self.out / folder, data=data)

    def prepare(self, wanted: Iterable[tuple[Run, str]]) -> None:
        """Trains and scores `jobs` runs at a time. A small network cannot keep two cores busy."""
        missing = defaultdict(list)
        for run, test in wanted:
            for own in GROUPS.get(test, [test]):
                if self._kept(run, own) is None:
                    missing[run].append(own)
                    # Simulated here, so that no two workers make the same file.
                    self.data.training(run.dataset)
                    self.data.series() if own == "forecasts" else self._sources(run, own)
        Parallel(self.jobs, batch_size=1)(delayed(self._all)(*pair) for pair in missing.items())

    def _all(self, run: Run, tests: list[str]) -> None:
        logging.disable_progress_bar()
        for test in tests:
            self.scores(run, test)

    def scores(self, run: Run, test: str = "ID") -> dict[str, Any]:
        """What `evaluate --json` gives. `OD1` and `OD2` are means over their families."""
        if test in GROUPS:
            each = [self.scores(run, family) for family in GROUPS[test]]
            keys = (key for key in each[0] if all(isinstance(own[key], float) for own in each))
            return {key: sum(own[key] for own in each) / len(each) for key in keys}
        if (scores := self._kept(run, test)) is None:
            scores = self._forecast(run) if test == "forecasts" else self._evaluate(run, test)
            on_main(lambda: self._keep(run, test, scores))
        return scores

    def _file(self, run: Run, test: str) -> Path:
        return self.out / "scores" / f"{run.name}-{test}.json"

    def _kept(self, run: Run, test: str) -> dict[str, Any] | None:
        file = self._file(run, test)
        record = on_main(lambda: json.loads(file.read_text()) if file.exists() else None)
        return record["scores"] if record and record["inputs"] == self.files.get(test) else None

    def _keep(self, run: Run, test: str, scores: dict[str, Any]) -> None:
        with new_file(self._file(run, test)) as draft:
            draft.write_text(json.dumps({"inputs": self.files.get(test), "scores": scores}))

    def _config(self, run: Run) -> PhaedraConfig:
        size = self.data.size
        changes: dict[str, Any] = {"backbone": size.backbone, "whitening": run.whitening or 0.0}
        if size.backbone == "compact" and run.preset in SCALES:
            changes["morphology_scale"] = SCALES[run.preset]
        if run.preset == "paper-4x4":
            changes |= {"patch_size": run.patch, "amplitude_levels": [run.amplitudes]}
            if size.backbone == "paper":
                changes["multipliers"] = _MULTIPLIERS[run.patch]
                changes["resolution"] = size.resolution * (4 if run.dataset == "fine" else 1)
        return PhaedraConfig.from_preset(run.preset, **changes)

    def _trained(self, run: Run) -> Path:
        folder, size = self.out / "models" / run.name, self.data.size
        if not on_main((folder / "model.safetensors").exists):
            on_main(lambda: print(f"Training {run.name}", file=sys.stderr))
            # Table 7 halves the batch at the high resolution.
            compact = size.backbone == "compact"
            halved = run.dataset == "fine" and not compact
            settings = Settings(
                steps=size.steps,
                batch_size=size.batch // (1 + halved),
                learning_rate=run.rate or (RATES.get(run.preset) if compact else None),
                seed=run.seed,
                resume=True,
            )
            sources, weights = self.data.training(run.dataset), self.data.weights(run.dataset)
            train_tokenizer(sources, folder, settings, self._config(run), weights)
        return folder

    def _sources(self, run: Run, test: str) -> list[Source]:
        if test in self.files:
            return users_files(self.files[test])
        if split := {"ID": "test", "validation": "validation"}.get(test):
            return self.data.held_out(run.dataset, split)
        return [self.data.unseen(test)]

    def _evaluate(self, run: Run, test: str) -> dict[str, Any]:
        folder, sources = self._trained(run), self._sources(run, test)
        return on_main(lambda: evaluate_tokenizer(sources, folder).to_json())

    def _forecast(self, run: Run) -> dict[str, Any]:
        """The relative L1 curves of the small surrogate on this tokenizer's tokens."""
        (training, test), folder = self.data.series(), self.out / "models" / f"surrogate-{run.name}"
        settings = Settings(steps=self.data.size.surrogate_steps, seed=run.seed, resume=True)
        train_surrogate(tokenized(training, self._trained(run)), folder, settings)

        def curves() -> dict[str, Any]:
            model = Forecaster.from_pretrained(folder)
            own = evaluate_forecasts(model, open_source(test), FORECAST_STEPS).curves()
            return own | {"last_step": own["forecast"][-1]}

        return on_main(curves)
