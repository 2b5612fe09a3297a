"""The experiments' data and models. Each is made when it is first needed, and kept on disk."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from phaedra_data import Source, measure_statistics, open_source, open_sources, split_source
from phaedra_data.simulate import FAMILIES, TRAINING_FAMILIES
from phaedra_data.splits import frames_of
from phaedra_stack import (
    Forecaster,
    Settings,
    evaluate_forecasts,
    evaluate_tokenizer,
    train_surrogate,
    train_tokenizer,
)
from phaedra_stack.cli.commands import training_sources
from phaedra_stack.cli.parser import parse_arguments
from phaedra_stack.evaluation.reconstructions import with_scoring_statistics
from phaedra_stack.outputs import new_file
from phaedra_stack.runtime import on_main
from phaedra_tokenizer import PhaedraConfig
from simulations import simulated, tokenized

# The variable and the frame (None for all) that SM.2.3.2 scores. The airfoil has no simulator here.
OD1 = {"ce-rpui": ("rho", None), "ns-svs": ("u", None)}
OD2 = {"poisson": ("u", None), "darcy": ("u", None), "allen-cahn": ("u", 20), "wave": ("u", 14)}
_MULTIPLIERS = {2: [2, 4], 4: [2, 2, 4], 8: [1, 2, 4, 4], 16: [1, 2, 2, 4, 4]}


@dataclass(frozen=True)
class Size:
    """Trajectories are of each family, and a tenth of them (or at least one) is the test split."""

    backbone: str
    steps: int
    batch: int
    trajectories: int
    fine_trajectories: int
    fine_frames: int
    unseen_trajectories: int
    scored_every: int
    surrogate_steps: int
    surrogate_trajectories: int


SIZES = {
    "smoke": Size("compact", 2, 2, 3, 3, 6, 1, 10, 2, 1),
    "laptop": Size("compact", 1500, 8, 20, 3, 9, 4, 4, 1200, 32),
    "full": Size("paper", 300_000, 16, 12_000, 12_000, 21, 240, 1, 100_000, 4000),
}


class Run(NamedTuple):
    """`data` is `flows`, `fine` (the same at four times the resolution) or `density`."""

    preset: str
    data: str = "flows"
    patch: int = 4
    amplitudes: int = 1024
    seed: int = 0

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


@dataclass
class Lab:
    out: Path
    size: Size
    resolution: int
    mix: Path | None
    files: dict[str, list[str]]
    _sources: dict[str, list[Source]] = field(default_factory=dict)

    def _simulated(self, family: str, kind: str, count: int, seed: int, **options: Any) -> Path:
        options = {"resolution": self.resolution} | options
        return on_main(lambda: simulated(self.out / "data", family, kind, count, seed, **options))

    def training_data(self, data: str) -> list[Source]:
        if data not in self._sources:
            self._sources[data] = [_with_training_statistics(s) for s in self._opened(data)]
        return self._sources[data]

    def _opened(self, data: str) -> list[Source]:
        if data == "flows" and self.mix:
            flags = ["train-tokenizer", "--config", str(self.mix), "--out", str(self.out)]
            return training_sources(parse_arguments(flags))[0]
        if data == "fine":
            options = {"resolution": 4 * self.resolution, "frames": self.size.fine_frames}
            count = self.size.fine_trajectories
            return [
                open_source(
                    self._simulated(n, "fine", count, 1, conserved=n[:2] == "ce", **options)
                )
                for n in TRAINING_FAMILIES
            ]
        names, variables = (["ce-crp"], ["rho"]) if data == "density" else (TRAINING_FAMILIES, [])
        files = (self._simulated(name, "train", self.size.trajectories, 1) for name in names)
        return [open_source(file, variables=variables) for file in files]

    def test_data(self, name: str, run: Run) -> list[Source]:
        """`ID`, an unseen family, or a kind of the user's files."""
        every = self.size.scored_every
        if name in self.files:
            return open_sources(self.files[name])
        if name == "ID":
            sources = self.training_data(run.data)
            tests = (frames_of(split_source(source.description)["test"]) for source in sources)
            return [
                _only(s, [*t][every // 2 :: every]) for s, t in zip(sources, tests, strict=True)
            ]
        variable, frame = (OD1 | OD2)[name]
        single = frame is not None or FAMILIES[name].final_time is None
        count = self.size.unseen_trajectories * (3 if single and every > 1 else 1)
        source = open_source(self._simulated(name, "unseen", count, 2), variables=[variable])
        places = [place for place in source.frames() if frame in (None, place[1])]
        chosen = places if single else places[every // 2 :: every]
        return [_only(with_scoring_statistics(source, None), chosen)]

    def config(self, run: Run) -> PhaedraConfig:
        changes: dict[str, Any] = {"backbone": self.size.backbone}
        if run.preset == "paper-4x4":
            changes |= {"patch_size": run.patch, "amplitude_levels": [run.amplitudes]}
            if self.size.backbone == "paper":
                changes["multipliers"] = _MULTIPLIERS[run.patch]
                changes["resolution"] = self.resolution * (4 if run.data == "fine" else 1)
        return PhaedraConfig.from_preset(run.preset, **changes)

    def trained(self, run: Run) -> Path:
        folder = self.out / "models" / run.name
        if not on_main((folder / "model.safetensors").exists):
            print(f"Training {run.name}", file=sys.stderr)
            halved = run.data == "fine" and self.size.backbone == "paper"
            batch = self.size.batch // (1 + halved)
            settings = Settings(steps=self.size.steps, batch_size=batch, seed=run.seed, resume=True)
            train_tokenizer(self.training_data(run.data), folder, settings, self.config(run))
        return folder

    def scores(self, run: Run, test: str = "ID") -> dict[str, Any]:
        """What `evaluate --json` gives. `OD1` and `OD2` are means over their families."""
        if group := {"OD1": OD1, "OD2": OD2}.get(test):
            each = [self.scores(run, family) for family in group]
            keys = (key for key in each[0] if all(isinstance(own[key], float) for own in each))
            return {key: sum(own[key] for own in each) / len(each) for key in keys}

        def measure() -> dict[str, Any]:
            folder, sources = self.trained(run), self.test_data(test, run)
            return on_main(lambda: evaluate_tokenizer(sources, folder).to_json())

        return self._kept(f"{run.name}-{test}", measure, self.files.get(test))

    def forecast_errors(self, run: Run) -> dict[str, list[float]]:
        """The relative L1 curves of the small surrogate on this tokenizer's `ns-gauss` tokens."""

        def measure() -> dict[str, Any]:
            file = self._simulated("ns-gauss", "series", self.size.surrogate_trajectories, 3)
            test = open_source(
                self._simulated("ns-gauss", "unseen", self.size.unseen_trajectories, 2)
            )
            folder = self.out / "models" / f"surrogate-{run.name}"
            settings = Settings(steps=self.size.surrogate_steps, seed=run.seed, resume=True)
            train_surrogate(tokenized(file, self.trained(run)), folder, settings)
            return on_main(
                lambda: evaluate_forecasts(Forecaster.from_pretrained(folder), test, 14).curves()
            )

        return self._kept(f"{run.name}-forecasts", measure)

    def _kept(self, name: str, measure: Callable[[], Any], inputs: object = None) -> Any:
        file = self.out / "scores" / f"{name}.json"
        record = on_main(lambda: json.loads(file.read_text()) if file.exists() else None)
        if record is None or record["inputs"] != inputs:
            record = {"inputs": inputs, "scores": measure()}
            with new_file(file) as draft:
                draft.write_text(json.dumps(record))
        return record["scores"]


def _with_training_statistics(source: Source) -> Source:
    spans = split_source(source.description)["train"]
    return source.with_statistics(
        source.description.statistics or measure_statistics(source, spans)
    )


def _only(source: Source, places: Sequence[tuple[int, int]]) -> Source:
    """These (trajectory, frame) as a source of single frames."""
    origins = source.description.origins[:1] * len(places)
    description = replace(source.description, lengths=(1,) * len(places), origins=origins)
    return Source(description, lambda number, _, name: source.reader(*places[number], name))
