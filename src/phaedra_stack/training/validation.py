"""Short rollouts on held-out runs while a draft trains, and the best weights so far."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from phaedra_ar import PhaedraForCausalLM
from phaedra_ar.grids import fill_holes
from phaedra_ar.losses import Examples
from phaedra_ar.rollouts import Rollout, State, mean_squares
from phaedra_stack.training.batches import sites_of
from phaedra_stack.training.examples import StoreExamples

STEPS = 12
# The shares of a training after which it is validated.
SHARES = (0.05, 0.1, 0.2, 0.35, 0.55, 0.75, 0.9, 1.0)
_WEIGHTS_FILE, _RECORD_FILE = "best.safetensors", "best.json"
# An error beyond this many deviations is simply a failure.
_WORST = 1e3


@dataclass(frozen=True)
class Score:
    """RMSE in deviations, as a geometric mean over the steps. `baseline` is persistence's."""

    error: float
    baseline: float
    step: int = 0


def rolled_out(
    rollout: Rollout, batch: Examples, noises: Iterator[Tensor] | None = None
) -> Iterator[Tensor]:
    for target, parameters in zip(
        batch["targets"].unbind(1), batch["parameters"].unbind(1), strict=True
    ):
        yield rollout.step(parameters, target[:, : rollout.count], next(noises) if noises else None)


class HeldOutRuns:
    """Runs of one source, decoded at once, so that a damaged split is found before training."""

    def __init__(self, examples: StoreExamples, steps: int, sites: int, fewest: int = 2) -> None:
        self.layout, self.split = examples.layout, examples.held_out
        each = sites_of(examples.data.store.description.grid.size)
        steps = examples.most_steps(min(steps, max(1, sites // (fewest * each))), self.split)
        count = max(fewest, sites // (steps * each))
        self.batches = list(examples.spread(count, steps, self.split, starts=True))

    def truth(self, batch: Examples) -> Tensor:
        return batch["targets"][:, :, len(self.layout.givens) :]

    def score(
        self, model: PhaedraForCausalLM, state: State = State.FIELDS, rounded: bool = False
    ) -> Score:
        """`rounded` scores the tokens of the frames, which is fair since the truth is decoded."""
        by_step = (errors.mean((0, 2)) for errors in self._errors(model, state, rounded))
        error, baseline = (float(x.clamp(min=1e-9).log().mean().exp()) for x in by_step)
        return Score(error, baseline)

    def by_channel(self, model: PhaedraForCausalLM) -> list[list[float]]:
        """The model's RMSE in deviations, and the baseline's."""
        return [errors.mean((0, 1)).tolist() for errors in self._errors(model, State.FIELDS, False)]

    @torch.no_grad()
    def _errors(
        self, model: PhaedraForCausalLM, state: State, rounded: bool
    ) -> tuple[Tensor, Tensor]:
        """The model's and the baseline's, each [runs, steps, predicted]."""
        errors, baselines = list[Tensor](), list[Tensor]()
        for batch in self.batches:
            rollout = Rollout(
                model.drafting,
                batch["context"],
                self.layout,
                state=state,
                averaged=False,
            )
            unchanged = fill_holes(rollout.first, self.layout.periodic)[:, None]
            frames = torch.stack(list(rolled_out(rollout, batch)), 1).nan_to_num(_WORST)
            if rounded and state is State.FIELDS:
                frames = model.drafting.codec.round_trip(frames.flatten(0, 1), self.layout)[
                    1
                ].view_as(frames)
            for each, estimate in ((errors, frames), (baselines, unchanged)):
                wrong = (estimate - self.truth(batch)).clamp(-_WORST, _WORST)
                each.append(mean_squares(wrong, self.layout.rank).sqrt())
        return torch.cat(errors), torch.cat(baselines)


class Validation:
    """What the training loop calls. It keeps the weights with the least error.

    Without a validation split for all the data it still scores, but keeps the last weights.
    """

    shares: Sequence[float] = SHARES

    def __init__(self, sources: Sequence[StoreExamples], sites: int, complete: bool) -> None:
        """Each validation predicts about `sites` sites. `complete`: no other data is trained on."""
        self.runs = [HeldOutRuns(one, STEPS, sites // len(sources)) for one in sources]
        self.chooses = complete and all(runs.split == "validation" for runs in self.runs)
        self.baseline_name = sources[0].task.baseline
        self.best: Score | None = None
        self.weights: dict[str, Tensor] = {}

    def score(self, model: PhaedraForCausalLM, step: int = 0) -> Score:
        scores = [runs.score(model) for runs in self.runs]
        error, baseline = (
            math.exp(sum(math.log(getattr(score, key)) for score in scores) / len(scores))
            for key in ("error", "baseline")
        )
        return Score(error, baseline, step)

    def measure(self, model: Any, step: int) -> dict[str, float]:
        score = self.score(model, step)
        if not (self.chooses and self.best and self.best.error <= score.error):
            self.best = score
            self.weights = {name: x.to("cpu", copy=True) for name, x in model.state_dict().items()}
        return {"eval_error": score.error, f"eval_{self.baseline_name}": score.baseline}

    def save(self, checkpoint: Path) -> None:
        if self.best:
            save_file(self.weights, checkpoint / _WEIGHTS_FILE)
            (checkpoint / _RECORD_FILE).write_text(json.dumps(asdict(self.best)))

    def load(self, checkpoint: Path) -> None:
        if (checkpoint / _RECORD_FILE).exists():
            self.best = Score(**json.loads((checkpoint / _RECORD_FILE).read_bytes()))
            self.weights = load_file(checkpoint / _WEIGHTS_FILE)
