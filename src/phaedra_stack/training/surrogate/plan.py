"""What a training was asked for, and the time that each of its stages gets."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from phaedra_ar import PhaedraARConfig
from phaedra_data import TokenStore
from phaedra_stack.runtime import on_main
from phaedra_stack.surrogate.older_formats import surrogate_identity
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.training.data.layouts import LaidOutStore, Request
from phaedra_stack.training.engine.checkpoints import Identity
from phaedra_stack.training.engine.settings import Settings

# The stages after the training get this share of the whole time, up to a limit in seconds.
_FINISHING_SHARE, _LONGEST_FINISH = 0.18, 600
# However long the preparation took, the training gets this share.
_LEAST_TRAINING = 0.3
# About what a core trains on. It only sizes the measurements.
_SITES_A_MINUTE = 2**20


@dataclass(frozen=True)
class Plan:
    """The arguments of `train_surrogate`, checked and laid out.

    Attributes:
        origin: The text of the preset, or the name of `base`.
        started: When the command began, by `time.perf_counter`.
        resumed: The network of the unfinished training that goes on, if it is one of ours.
        open_choices: Which of `clocks` and `context` are left to validation, for dated data.
        chosen: The clocks and the context, once validation has chosen them.
    """

    data: Sequence[LaidOutStore]
    request: Request
    settings: Settings
    out: Path
    origin: str
    base: TrainedModel | None
    context_noise: float
    symmetries: bool
    conserve: Sequence[str]
    unnamed: Sequence[TokenStore]
    laws: Sequence[TokenStore]
    started: float
    resumed: PhaedraARConfig | None
    open_choices: Sequence[str]
    chosen: tuple[Sequence[str], int] | None = None

    @property
    def stores(self) -> list[TokenStore]:
        return [*(data.store for data in self.data), *self.unnamed, *self.laws]

    def identity(self) -> Identity:
        checksums = [sorted(store.manifest.checksums.values()) for store in self.stores]
        layouts = [data.trained.layout for data in self.data]
        facts: dict[str, Any] = {
            "stores": checksums[: len(self.data)],
            "unnamed": checksums[len(self.data) :],
            "layouts": list(map(asdict, layouts)),
            "task": self.request.task.name,
            **{name: getattr(self.request, name) for name in ("context", "drafts")},
            **{n: getattr(self, n) for n in ("origin", "context_noise", "symmetries", "conserve")},
        }
        return Identity(facts, surrogate_identity(facts, layouts))

    def sites(self, share: float, fewest: int, most: int, sites_a_step: int = 1024) -> int:
        """That share of the sites that will be trained on, within bounds."""
        total = (self.settings.steps or 0) * sites_a_step
        total += int((self.settings.minutes or 0) * _SITES_A_MINUTE)
        return min(max(int(share * total), fewest), most)

    @property
    def finishing_seconds(self) -> float:
        seconds = 60 * (self.settings.minutes or 0)
        return min(_FINISHING_SHARE * seconds, _LONGEST_FINISH) if self.request.drafts else 0.0

    def training_settings(self) -> Settings:
        """`minutes` are for the whole command, so the loop gets those that the rest leaves."""
        if not (minutes := self.settings.minutes):
            return self.settings
        spent = on_main(lambda: time.perf_counter() - self.started) + self.finishing_seconds
        return replace(self.settings, minutes=max(minutes - spent / 60, _LEAST_TRAINING * minutes))

    def stage(self, share: float, steps_share: float, most_steps: int) -> Iterator[float]:
        """Yields how far a finishing stage is, once for each of its steps.

        It lasts `share` of the finishing time, or else `steps_share` of the training's steps.
        """
        if self.settings.steps:
            most_steps = min(most_steps, int(steps_share * self.settings.steps))
        started, seconds = time.perf_counter(), share * self.finishing_seconds
        for step in count():
            timed = (time.perf_counter() - started) / seconds if seconds else 0.0
            if step >= most_steps or timed >= 1:
                return
            yield max(step / most_steps, timed)
