"""How a model that drafts is made, fed and finished."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

import torch

from phaedra_ar import PhaedraARConfig, PhaedraForCausalLM
from phaedra_ar.networks.layers import learn_in_bfloat16
from phaedra_data import DataWarning, TokenStore
from phaedra_data.core.names import require
from phaedra_data.sampling.symmetries import symmetries
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import has_bfloat16_cpu, is_sharded, processes
from phaedra_stack.tasks import TASKS
from phaedra_stack.training import site_level, transfer
from phaedra_stack.training.batches import Batches, batch_size_for, check_has_windows, sites_of
from phaedra_stack.training.calibration import calibrated
from phaedra_stack.training.courses import Course, Plan, new_config
from phaedra_stack.training.decoded import DecodedFrames, cache_bytes
from phaedra_stack.training.examples import StoreExamples
from phaedra_stack.training.loop import Summary
from phaedra_stack.training.paths import fitted_path
from phaedra_stack.training.settings import Recipe
from phaedra_stack.training.stores import LaidOutStore, lay_out
from phaedra_stack.training.unnamed import MOST_FRAMES, PLACEHOLDERS, LawExamples, UnnamedExamples
from phaedra_stack.training.validation import HeldOutRuns, Validation

RATE, MATRIX_RATE = 0.0045, 0.015
# A validation, and a measurement after the training, each predict this share of the sites that are
# trained on, within these bounds.
_VALIDATED, _CALIBRATED = (1 / 64, 2**9, 2**15), (1 / 16, 2**10, 2**17)
# About what a core trains on. It only sizes those measurements.
_SITES_A_MINUTE = 2**20
# A network that has overfitted is better heard at a part of its strength.
_WEAKENING = 0.7
# A Fourier filter sees the whole frame, and so can learn a few runs by heart. Its weight decay is
# this over the sites that there are to train on.
_FILTER_DECAY_SITES = 6e4
Store = TypeVar("Store")


@dataclass(frozen=True)
class Physics:
    """What the user declares of the data."""

    symmetries: bool = False
    conserve: Sequence[str] = ()


class DraftCourse(Course):
    monitor: Validation

    def __init__(
        self, plan: Plan, physics: Physics, varied: Sequence[TokenStore], laws: Sequence[TokenStore]
    ) -> None:
        unnamed = [*varied, *laws]
        self.plan, self.noise = plan, plan.noise or 0.0
        stores = [*(data.store for data in plan.data), *unnamed]
        self.total_points = sum(map(_points_in, stores))
        # A corpus to pretrain on is larger than a user's data, and so is the machine for it.
        self.cached_bytes = cache_bytes(plan.request.tokenizer.device) * (3 if unnamed else 1)
        self.examples = [self._examples(data, physics.symmetries) for data in plan.data]
        self.laws = [LawExamples(self._unnamed(store, 1), i) for i, store in enumerate(laws)]
        self.unnamed = [UnnamedExamples(self._unnamed(store, MOST_FRAMES)) for store in varied]
        # Stores that the model cannot tell apart are one source, and the first stands for all.
        self.sources = list({one.layout.source: one for one in self.examples[::-1]}.values())
        self.sources.sort(key=lambda one: one.layout.source or 0)
        for examples in self.examples:
            check_has_windows(examples)
        conserved = _conserved_channels(plan, physics.conserve)
        self.model = self._model(conserved)
        mixed = plan.settings.mixed_precision == "auto" and has_bfloat16_cpu()
        learn_in_bfloat16(self.model, mixed)
        sizes = [store.description.grid.size for store in stores]
        self.recipe = plan.recipe(self.model, Recipe(batch_size_for(sizes), RATE, MATRIX_RATE))
        self.recipe = replace(self.recipe, filter_decay=self._filter_decay())
        self.batch = self.recipe.global_batch(plan.settings)
        self.sites_a_step = self.batch * sum(map(sites_of, sizes)) // len(sizes)
        self.monitor = Validation(self.sources, self._sites(*_VALIDATED), complete=not unnamed)
        named = _own_share(self.examples) if unnamed else self.examples
        others = [*_own_share(self.unnamed), *_own_share(self.laws)]
        self.samples = Batches(named, others, plan.settings.seed, self.batch, self.noise)
        self.collate = self.samples.collate
        checksums = [sorted(store.manifest.checksums.values()) for store in unnamed]
        self.identity = [*plan.identity(self.noise), plan.request.task.name, physics, checksums]

    def _filter_decay(self) -> float:
        """A steady problem has none, since all of its field bears on each point."""
        every = [*self.examples, *(one.examples for one in (*self.unnamed, *self.laws))]
        sites = sum(
            len(one.windows(1))
            * max(1, len(one.symmetries))
            * sites_of(one.data.store.description.grid.size)
            for one in every
        )
        return _FILTER_DECAY_SITES / sites if self.plan.request.task.in_time else 0.0

    def _sites(self, share: float, fewest: int, most: int) -> int:
        steps, minutes = self.plan.settings.steps or 0, self.plan.settings.minutes or 0
        return min(
            max(int(share * (steps * self.sites_a_step + minutes * _SITES_A_MINUTE)), fewest), most
        )

    def _examples(self, data: LaidOutStore, mirrored: bool = False) -> StoreExamples:
        request, description = self.plan.request, data.store.description
        share = _points_in(data.store) / self.total_points
        frames = DecodedFrames(data, request.tokenizer, int(share * self.cached_bytes))
        mirrors = symmetries(description) if mirrored else ()
        return StoreExamples(data, frames, request.task, request.context, mirrors)

    def _unnamed(self, store: TokenStore, frames: int) -> StoreExamples:
        """A steady store is a map from its first variable."""
        names, steady = store.description.channel_names, max(store.description.lengths) < 2
        if len(names) > len(PLACEHOLDERS):
            raise UsageError(f"{store.path} has over {len(PLACEHOLDERS)} channels. Encode fewer.")
        task, context = (TASKS["map"], 1) if steady else (TASKS["forecast"], frames)
        request = replace(self.plan.request, given=names[:steady], task=task, context=context)
        examples = replace(self._examples(lay_out([store], request)[0]), task=task, context=context)
        check_has_windows(examples)
        return examples

    def _model(self, conserved: Sequence[str]) -> PhaedraForCausalLM:
        plan, request = self.plan, self.plan.request
        paths = [fitted_path(examples, conserved) for examples in self.sources]
        changes: dict[str, Any] = {"drafts": True, "task": request.task.name}
        changes["linear_paths"] = [asdict(path.shape) for path in paths]
        config: PhaedraARConfig = new_config(plan, **changes)
        config.laws = [one.names for one in self.laws]
        if self.unnamed or self.laws:
            config.variable_names = list(dict.fromkeys([*config.variable_names, *PLACEHOLDERS]))
        if self.unnamed:
            config.context, config.reads_unnamed = max(config.context, MOST_FRAMES), True
        model = PhaedraForCausalLM(config, tokenizer=request.tokenizer)
        model.to(request.tokenizer.device)
        for path, fitted in zip(model.drafting.drafter.paths, paths, strict=True):
            path.load_state_dict(fitted.state_dict())
        if plan.base and isinstance(plan.base.model, PhaedraForCausalLM):
            transfer.copy_weights(model, plan.base.model)
            transfer.adapt(model, plan.base, self.sources)
        # Until the draft is trained, only its weights have a loss.
        model.requires_grad_(False).network.drafter.requires_grad_(True)
        return model

    def finish(self, summary: Summary) -> list[tuple[TrainedSource, dict[str, Any]]]:
        model: Any = self.model
        learn_in_bfloat16(model, False)
        model.requires_grad_(True).load_state_dict(self.monitor.weights)
        self._weaken_if_better()
        sites = self._sites(*_CALIBRATED)
        points, steps = (
            min(16 * sites, site_level.MOST_POINTS),
            min(summary.steps, site_level.MOST_STEPS),
        )
        site_level.fit_site_level(
            model, self.sources, points * len(self.sources), steps * len(self.sources)
        )
        model.eval()
        self._warn_if_poor()
        return [(calibrated(model, one, sites), self._card_scores(one)) for one in self.sources]

    @torch.no_grad()
    def _weaken_if_better(self) -> None:
        model: Any = self.model
        write, monitor = model.drafting.drafter.write.weight, self.monitor
        while monitor.chooses and monitor.best:
            kept = write.clone()
            write *= _WEAKENING
            score = monitor.score(model, monitor.best.step)
            if not score.error < 0.999 * monitor.best.error:
                write.copy_(kept)
                return
            monitor.best = score

    def _warn_if_poor(self) -> None:
        if (best := self.monitor.best) and best.error > best.baseline:
            message = (
                f"The model is worse than {self.monitor.baseline_name}: its validation error is "
                f"{best.error:.3g} against {best.baseline:.3g}. Train for longer, on more data, or "
                "with a lower $learning_rate."
            )
            warnings.warn(DataWarning(message, learning_rate=...), stacklevel=2)

    def _card_scores(self, examples: StoreExamples) -> dict[str, Any]:
        """Against the decoded validation tokens. Empty without any."""
        if examples.held_out != "validation":
            return {}
        model: Any = self.model
        errors, baselines = HeldOutRuns(examples, 1, self._sites(*_VALIDATED)).by_channel(model)
        titles = ("one-step RMSE / std", f"{examples.task.baseline} RMSE / std")
        scores = zip(examples.layout.predicted, errors, baselines, strict=True)
        return {name: dict(zip(titles, pair, strict=True)) for name, *pair in scores}


def _own_share(stores: list[Store]) -> list[Store]:
    """In pretraining a step then learns from several equations, and no frame is decoded twice."""
    if not stores or is_sharded():
        # Shards are exchanged at every layer, so all processes must take the same steps.
        return stores
    return stores[processes().process_index % len(stores) :: processes().num_processes]


def _points_in(store: TokenStore) -> int:
    spans = (span for split in store.manifest.splits.values() for span in split)
    return store.description.frame_points * sum(span.stop - span.start for span in spans)


def _conserved_channels(plan: Plan, typed: Sequence[str]) -> list[str]:
    if typed and not plan.request.task.in_time:
        raise UsageError("Only a forecast has means to hold. Leave out $conserve.", conserve=...)
    channels = [
        channel
        for data in plan.data
        for channel in data.store.description.channels
        if channel.name in data.trained.layout.predicted
    ]
    known = dict.fromkeys(name for c in channels for name in (c.variable, c.name))
    asked = {require(name, known, "predicted variable") for name in typed}
    return [channel.name for channel in channels if asked & {channel.name, channel.variable}]
