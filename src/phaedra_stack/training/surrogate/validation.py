"""Short rollouts on held-out runs while a model trains, and the best weights so far."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from phaedra_ar.batch import Batch
from phaedra_ar.grid.holes import fill_holes
from phaedra_ar.grid.padding import windowed
from phaedra_ar.grid.patches import sites_of
from phaedra_ar.rollout import rollout
from phaedra_ar.step import Step
from phaedra_stack.surrogate.source import Score
from phaedra_stack.surrogate.steps import drafts, step_of
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.surrogate.stability import largest_state

STEPS = 12
# The shares of a training after which it is validated.
SHARES = (0.0, 0.05, 0.1, 0.2, 0.35, 0.55, 0.75, 0.9, 1.0)
_WEIGHTS_FILE, _RECORD_FILE = "best.safetensors", "best.json"
# An error beyond this many deviations is simply a failure.
_WORST = 1e3


class HeldOutRuns:
    """Runs of one source, decoded at once, so that a damaged split is found before training.

    They are of the training split where no validation frame has a value.
    """

    def __init__(self, examples: StoreExamples, steps: int, sites: int, fewest: int = 2) -> None:
        """A rollout of all of them predicts about `sites` sites, in up to `steps` steps."""
        self.examples, each = examples, sites_of(examples.size)
        self.split = examples.held_out
        steps = examples.most_steps(min(steps, max(1, sites // (fewest * each))), self.split)
        count = max(1 if examples.crops else fewest, sites // (steps * each))
        self.batches = list(examples.spread(count, steps, self.split, starts=True))

    def _step(self, model: Any, batch: Batch) -> Step:
        if drafts(model):
            return self.examples.step(model.network, batch)
        tokenizer = self.examples.frames.codec.tokenizer
        return step_of(model, tokenizer, self.examples.data.trained, batch.has_holes)

    @torch.no_grad()
    def errors(self, model: Any) -> tuple[Tensor, Tensor]:
        """The model's RMSE and the baseline's, each [steps, predicted], or NaN without a truth."""
        errors, baselines = list[Tensor](), list[Tensor]()
        for batch in self.batches:
            steps = rollout(self._step(model, batch), batch.context, batch.conditions())
            frames = torch.stack([stepped.fields for stepped in steps], 1).nan_to_num(_WORST)
            last, truth = batch.context[:, -1:, len(batch.layout.givens) :], batch.truth
            if self.examples.task.in_time:
                truth = truth.masked_fill(last.isnan(), torch.nan)
            last = fill_holes(last, batch.layout.periodic) if batch.has_holes else last
            for each, estimate in ((errors, frames), (baselines, last)):
                squares = (estimate - truth).clamp(-_WORST, _WORST).square()
                weights = ~squares.isnan() * (1 if batch.areas is None else batch.areas)
                means = (squares * weights).flatten(3).nansum(3) / weights.flatten(3).sum(3)
                each.append(means.sqrt().cpu())
        error, baseline = (torch.cat(each).nanmean(0) for each in (errors, baselines))
        return error, self._without_token_noise(baseline)

    def _without_token_noise(self, persistence: Tensor) -> Tensor:
        """Decoded frames differ by their tokens' errors too, which persistence does not make."""
        data = self.examples.data
        for c, name in enumerate(data.trained.layout.predicted):
            known = data.store.manifest.fidelity.get(name)
            if self.examples.task.in_time and known and known.rms_change is not None:
                std = float(data.trained.moments[1].ravel()[data.trained.predicted][c])
                squares, true = persistence[:, c].square(), (known.rms_change / std) ** 2
                noise = (squares[0] - true).clamp(0, 2 * ((known.rms_error or 0) / std) ** 2)
                persistence[:, c] = (squares - noise).maximum(squares.clamp(max=true)).sqrt()
        return persistence

    def scores(self, model: Any) -> tuple[Score, dict[str, Any]]:
        """The score, and for the card each channel's after one step, if the runs are held out.

        The score is the mean over the channels, as a geometric mean over the steps.
        """
        errors = torch.stack(self.errors(model))
        overall = errors.nanmean(2).clamp(min=1e-9).log().nanmean(1).exp()
        titles = ("one-step RMSE / std", f"{self.examples.task.baseline} RMSE / std")
        pairs = zip(self.examples.layout.predicted, errors[:, 0].T.tolist(), strict=True)
        each = {n: dict(zip(titles, x, strict=True)) for n, x in pairs if math.isfinite(sum(x))}
        return Score(*overall.tolist()), each if self.split == "validation" else {}


@torch.no_grad()
def held_out_drafts(
    model: Any, examples: StoreExamples, sites: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Drafts of one step from true frames, the errors that they expect, and their truths."""
    found = []
    for batch in HeldOutRuns(examples, 1, sites).batches:
        draft: Any = examples.step(model.network, batch)(
            batch.context, next(batch.conditions())
        ).draft
        parts = (draft.fields, draft.log_error.exp() * draft.scale, batch.truth[:, 0])
        # A crop at the grid's end can be a little larger than the others.
        found.append([windowed(x, map(slice, examples.size)) for x in parts])
    fields, expected, truth = map(torch.cat, zip(*found, strict=True))
    return fields, expected, truth


class Validation:
    """What the training loop calls. It keeps the weights with the least error.

    Without a validation split for all the data it still scores, but keeps the last weights.
    """

    def __init__(
        self,
        sources: Sequence[StoreExamples],
        sites: int,
        shares: Sequence[float],
        complete: bool,
        steps: int = STEPS,
    ) -> None:
        """Each validation predicts about `sites` sites. `complete`: no other data is trained on."""
        self.sources, self.sites, self.complete = sources, sites // len(sources), complete
        self.runs = [HeldOutRuns(one, steps, self.sites) for one in sources]
        self.chooses = complete and all(runs.split == "validation" for runs in self.runs)
        self.baseline_name, self.shares = sources[0].task.baseline, shares
        self.best: Score | None = None
        self.best_step, self.weights = 0, dict[str, Tensor]()

    def score(self, model: Any) -> Score:
        scores = zip(*(runs.scores(model)[0] for runs in self.runs), strict=True)
        return Score(*(math.exp(sum(map(math.log, each)) / len(each)) for each in scores))

    def measure(self, model: Any, step: int) -> dict[str, float]:
        """A draft is scored with a limit on its state, as it will forecast, and trains without."""
        limited = drafts(model) and self.complete
        if limited:
            model.config.largest_state = largest_state(model, self.sources, self.sites)
        score = self.score(model)
        if limited:
            model.config.largest_state = None
        if not (self.chooses and self.best and self.best.error <= score.error):
            self.best, self.best_step = score, step
            self.weights = {name: x.to("cpu", copy=True) for name, x in model.state_dict().items()}
        return {"eval_error": score.error, f"eval_{self.baseline_name}": score.baseline}

    def best_scores(self, model: Any) -> list[tuple[Score, dict[str, Any]]]:
        """Each source's `scores`, once the model has its best weights again."""
        return [runs.scores(model) for runs in self.runs]

    def restore_best(self, model: Any) -> None:
        if self.weights:
            model.load_state_dict(self.weights, strict=False)

    def save(self, checkpoint: Path) -> None:
        if self.best:
            save_file(self.weights, checkpoint / _WEIGHTS_FILE)
            record = self.best._asdict() | {"step": self.best_step}
            (checkpoint / _RECORD_FILE).write_text(json.dumps(record))

    def load(self, checkpoint: Path) -> None:
        if (checkpoint / _RECORD_FILE).exists():
            record = json.loads((checkpoint / _RECORD_FILE).read_bytes())
            self.best_step, self.best = record.pop("step"), Score(**record)
            self.weights = load_file(checkpoint / _WEIGHTS_FILE)
