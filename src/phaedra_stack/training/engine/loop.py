"""The training loop. Sample `i` of the dataset is seen at step `i // batch size`, in any run."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Protocol

import torch
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.tensor import DTensor
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset, default_collate
from transformers import (
    PreTrainedModel,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)
from transformers.trainer import TRAINING_ARGS_NAME

from phaedra_data.core.errors import Remark
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import is_sharded, on_main, processes
from phaedra_stack.training.engine import checkpoints, folder
from phaedra_stack.training.engine.muon import MuonAdam
from phaedra_stack.training.engine.settings import Recipe, Settings
from phaedra_stack.training.engine.timer import Timer

WARMUP_STEPS = 30
DECAYING_SHARE = 0.8
_UNLIMITED_STEPS = 2**31


@dataclass(frozen=True)
class Summary:
    """How a training went.

    Attributes:
        waiting: The share of the time that steps spent waiting for data.
        error, baseline: The validation error of the weights that were kept, and persistence's.
        best_step: The step that those weights are of.
        chosen: The clocks and the frames of context, if validation chose them for dated data.
    """

    steps: int
    seconds: float
    loss: float
    waiting: float
    error: float | None = None
    baseline: float | None = None
    best_step: int | None = None
    chosen: tuple[Sequence[str], int] | None = None


class Monitor(Protocol):
    """Validates a model after each of the `shares` of its training, which may begin with 0."""

    shares: Sequence[float]

    def measure(self, model: Any, step: int) -> dict[str, float]: ...

    def save(self, checkpoint: Path) -> None: ...

    def load(self, checkpoint: Path) -> None: ...


def train(
    model: PreTrainedModel,
    samples: Dataset[Any],
    out: Path,
    settings: Settings,
    recipe: Recipe,
    identity: checkpoints.Identity,
    collate: Callable[[list[Any]], dict[str, Any]] = default_collate,
    callbacks: Sequence[TrainerCallback] = (),
    monitor: Monitor | None = None,
) -> Summary:
    """Trains `model` in place, with checkpoints in `out`.

    Args:
        samples: Gives a sample for every index from 0 up, the same each time it is asked. Its
            attribute `share_done` becomes a function that tells how far the training is.
        collate: Turns samples into the arguments of `forward`. Under `added_loss` it may add
            a function of the outputs.
    """
    arguments = _arguments(out, settings, recipe)
    run: dict[str, Any] = {
        "seed": settings.seed,
        "batch_size": recipe.global_batch(settings),
        "learning_rate": settings.learning_rate or recipe.rate,
    }
    checkpoint, spent = None, 0.0
    if settings.resume and (found := on_main(lambda: checkpoints.newest(out))):
        found.check_is_of(identity, run)
        checkpoint, spent = found.folder, found.record["seconds"]
    on_main(lambda: checkpoints.remove_all(out, but=checkpoint))
    run |= identity.record()
    timer = Timer(settings, spent, run, monitor.shares if monitor else ())
    # FSDP turns the model that it is given into shards for good.
    trainer = _StepTrainer(
        copy.deepcopy(model) if is_sharded() else model,
        arguments,
        data_collator=collate,
        train_dataset=samples,
        callbacks=[timer, *callbacks],
    )
    trainer.recipe, trainer.timer = recipe, timer
    trainer.monitor, trainer.whole_model = monitor, model
    trainer.remove_callback(PrinterCallback)
    vars(samples)["share_done"] = lambda: timer.share_done(trainer.state.global_step)
    if monitor and checkpoint:
        monitor.load(checkpoint)
    elif monitor and 0 in monitor.shares:
        monitor.measure(model, 0)
    with timer.catching_interrupts(), suppress(_NothingLeft):
        trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    if timer.interrupted:
        raise KeyboardInterrupt(
            Remark(f"Saved a checkpoint in {out}. Continue with $resume.", resume=True)
        )
    trainer.copy_weights_to(model)
    if monitor and timer.share_done(trainer.state.global_step) < 1:
        # A callback stopped the training.
        monitor.measure(model, trainer.state.global_step)
    waiting = trainer.seconds_waiting / max(timer.seconds - spent, 1e-9)
    return Summary(trainer.state.global_step, timer.seconds, trainer.recent_loss, waiting)


def _arguments(out: Path, settings: Settings, recipe: Recipe) -> TrainingArguments:

    on_gpu, precision = processes().device.type == "cuda", settings.mixed_precision
    if precision == "auto":
        native = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bf16" if recipe.mixed_precision and native else "no"
    if precision == "fp16" and not on_gpu:
        raise UsageError("fp16 needs a GPU. Use $mixed_precision or no.", mixed_precision="bf16")
    arguments = TrainingArguments(
        output_dir=str(out),
        max_steps=settings.steps or _UNLIMITED_STEPS,
        seed=settings.seed,
        use_cpu=not on_gpu,
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        torch_compile=settings.compile,
        save_strategy="no",
        logging_first_step=True,
        logging_steps=50,
        logging_nan_inf_filter=False,
        ignore_data_skip=True,
        remove_unused_columns=False,
        ddp_broadcast_buffers=False,
        # A batch of one store leaves the weights of the others' variables unused.
        ddp_find_unused_parameters=True,
        disable_tqdm=True,
        report_to=settings.report_to or "none",
    )
    # One process uses one GPU. Trainer would otherwise wrap the model in DataParallel.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


class _NothingLeft(Exception):
    """A finished run was resumed. Trainer would take one more step before it noticed."""


class _StepTrainer(Trainer):
    recipe: Recipe
    timer: Timer
    monitor: Monitor | None
    whole_model: PreTrainedModel
    seconds_waiting = 0.0
    recent_loss = float("nan")

    def create_optimizer(self, model: Any = None) -> Any:
        model, rate = model or self.model, self.timer.run["learning_rate"]
        if self.recipe.matrix_rate is None:
            from phaedra_stack.training.engine import paper_optimizer

            self.optimizer = paper_optimizer.AveragedAdEMAMix(model, rate)
            self.warmup_steps = paper_optimizer.WARMUP_STEPS
        else:
            matrix_rate = self.recipe.matrix_rate * rate / self.recipe.rate
            self.optimizer = MuonAdam(model, matrix_rate, rate, self.recipe.filter_decay)
            self.warmup_steps = WARMUP_STEPS
        self.plain_optimizer: Any = self.optimizer
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
        def factor(step: int) -> float:
            left = (1 - self.timer.share_done(step)) / DECAYING_SHARE
            constant = self.recipe.matrix_rate is None
            return min((step + 1) / self.warmup_steps, 1.0, 1.0 if constant else left)

        self.lr_scheduler = LambdaLR(self.plain_optimizer, factor)
        return self.lr_scheduler

    def get_train_dataloader(self) -> DataLoader[Any]:
        def indices() -> Iterator[list[int]]:
            rank, ranks = self.args.process_index, self.args.world_size
            size = self.timer.run["batch_size"]
            for first in count(self.state.global_step * size, size):
                yield list(range(first + rank, first + size, ranks))

        dataset: Any = self.train_dataset
        return DataLoader(dataset, batch_sampler=indices(), collate_fn=self.data_collator)

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        if self.timer.share_done(self.state.global_step) >= 1:
            raise _NothingLeft
        started = time.perf_counter()
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        self.seconds_waiting += time.perf_counter() - started
        return batches, None

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        added_loss = inputs.pop("added_loss", lambda _: 0)
        outputs = model(**inputs)
        loss = outputs.loss + added_loss(outputs)
        # Averaged over the processes, so that all of them stop together.
        shared = float(self.accelerator.reduce(loss.detach(), "mean"))
        self._require_finite(abs(shared) < float("inf"), f"The loss became {shared}")
        recent = shared if self.recent_loss != self.recent_loss else self.recent_loss
        self.recent_loss = 0.98 * recent + 0.02 * shared
        return loss

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        if self.monitor is None:
            return {}
        self._gather_into(self.whole_model)
        scores = self.monitor.measure(self.whole_model, self.state.global_step)
        self.log(dict(scores))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, scores
        )
        return scores

    def _require_finite(self, finite: bool, fault: str) -> None:
        if not finite:
            raise UsageError(
                f"{fault} after {self.state.global_step} steps. Any checkpoint in "
                f"{self.args.output_dir} is from before. Train with a lower $learning_rate.",
                learning_rate=...,
            )

    def _save_checkpoint(self, model: Any, *args: Any, **kwargs: Any) -> None:
        # The step whose loss is still finite can be the one that spoils the weights.
        size = torch.nn.utils.get_total_norm(list(model.parameters()))
        whole = size.full_tensor() if isinstance(size, DTensor) else size
        self._require_finite(bool(whole.isfinite()), "The weights became NaN or infinite")
        draft = Path(self.args.output_dir or "") / f"checkpoint-{self.state.global_step}"
        with folder.writing(draft, "Any earlier checkpoint is kept"):
            super()._save_checkpoint(model, *args, **kwargs)
            if self.monitor and self.args.should_save:
                self.monitor.save(draft)
        # A pickle with this machine's paths, which resuming does not read.
        (draft / TRAINING_ARGS_NAME).unlink(missing_ok=True)

    def copy_weights_to(self, model: PreTrainedModel) -> None:
        """The final weights, whole and for use: the averaged ones, where the recipe has them."""
        getattr(self.plain_optimizer, "adopt_averages", lambda: None)()
        self._gather_into(model)
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        model.eval()

    def _gather_into(self, model: PreTrainedModel) -> None:
        if self.is_fsdp_enabled:
            whole = StateDictOptions(full_state_dict=True)
            sharded: Any = self.model
            model.load_state_dict(get_model_state_dict(sharded, options=whole))

    def floating_point_ops(self, inputs: Any) -> int:
        return 0
