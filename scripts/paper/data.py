"""What the experiments train and score on. Simulations are made when first needed, and kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from phaedra_data import Source, measure_statistics, open_source, open_sources, split_source
from phaedra_data.sampling.splits import frames_of
from phaedra_data.simulate import FAMILIES, TRAINING_FAMILIES
from phaedra_stack.api.training import sources_in
from phaedra_stack.evaluation.reconstructions import with_scoring_statistics
from phaedra_stack.runtime import on_main
from scripts.paper.sizes import Size
from scripts.simulations import simulated

# The variable and the frame (None for all) that SM.2.3.2 scores. The airfoil has no simulator here.
OD1 = {"ce-rpui": ("rho", None), "ns-svs": ("u", None)}
OD2 = {"poisson": ("u", None), "darcy": ("u", None), "allen-cahn": ("u", 20), "wave": ("u", 14)}
TRAINING_SEED, UNSEEN_SEED, SERIES_SEED = 1, 2, 3


@dataclass(frozen=True)
class Data:
    """A dataset is `flows`, `fine` (the same at four times the resolution) or `density`."""

    folder: Path
    size: Size
    mix: Path | None

    def _simulated(self, family: str, kind: str, count: int, seed: int, **options: Any) -> Path:
        options = {"resolution": self.size.resolution} | options
        return on_main(lambda: simulated(self.folder, family, kind, count, seed, **options))

    @cache  # noqa: B019
    def training(self, dataset: str) -> list[Source]:
        """Cached by value, so that a worker process measures the statistics once."""
        return [_with_training_statistics(source) for source in self._opened(dataset)]

    def weights(self, dataset: str) -> list[float] | None:
        return self._mixed()[1] if dataset == "flows" and self.mix else None

    @cache  # noqa: B019
    def _mixed(self) -> tuple[list[Source], list[float] | None]:
        return sources_in(self.mix)

    def _opened(self, dataset: str) -> list[Source]:
        size = self.size
        if dataset == "flows" and self.mix:
            return self._mixed()[0]
        if dataset == "fine":
            options = {"resolution": 4 * size.resolution, "frames": size.fine_frames}
            shared = "fine", size.fine_trajectories, TRAINING_SEED
            return [
                open_source(self._simulated(name, *shared, conserved=name[:2] == "ce", **options))
                for name in TRAINING_FAMILIES
            ]
        families, names = (["ce-crp"], ["rho"]) if dataset == "density" else (TRAINING_FAMILIES, [])
        files = (
            self._simulated(name, "train", size.trajectories, TRAINING_SEED) for name in families
        )
        return [open_source(file, variables=names) for file in files]

    def held_out(self, dataset: str, split: str = "test") -> list[Source]:
        return [
            _only(source, self._thinned([*frames_of(split_source(source.description)[split])]))
            for source in self.training(dataset)
        ]

    def unseen(self, family: str) -> Source:
        """Where a trajectory gives one field, a thinned run takes three times as many."""
        variable, frame = (OD1 | OD2)[family]
        single = frame is not None or FAMILIES[family].final_time is None
        count = self.size.unseen_trajectories * (3 if single and self.size.scored_every > 1 else 1)
        file = self._simulated(family, "unseen", count, UNSEEN_SEED)
        source = with_scoring_statistics(open_source(file, variables=[variable]), None)
        places = [place for place in source.frames() if frame in (None, place[1])]
        return _only(source, places if single else self._thinned(places))

    def series(self) -> tuple[Path, Path]:
        """The surrogates' training and test files."""
        return (
            self._simulated("ns-gauss", "series", self.size.surrogate_trajectories, SERIES_SEED),
            self._simulated("ns-gauss", "unseen", self.size.unseen_trajectories, UNSEEN_SEED),
        )

    def _thinned(self, places: Sequence[tuple[int, int]]) -> Sequence[tuple[int, int]]:
        return places[self.size.scored_every // 2 :: self.size.scored_every]


def users_files(names: Sequence[str]) -> list[Source]:
    """Each name is opened by itself, since files of one kind need not be one dataset."""
    return [source for name in names for source in open_sources(name)]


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
