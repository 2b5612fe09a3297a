"""The training loop. Sample `i` of the dataset is seen at step `i // batch size`, in any run."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset, default_collate
from transformers import (
    PreTrainedModel,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from phaedra_data.progress import progress
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import on_main, processes
from phaedra_stack.training import checkpoints
from phaedra_stack.training.optimizer import MuonAdam
from phaedra_stack.training.settings import Recipe, Settings

WARMUP_STEPS = 30
DECAYING_SHARE = 0.8
SECONDS_BETWEEN_SAVES = 120
_UNLIMITED_STEPS = 2**31


@dataclass(frozen=True)
class Summary:
    """`waiting` is the share of the time that steps spent waiting for data."""

    steps: int
    seconds: float
    loss: float
    waiting: float


def train(
    model: PreTrainedModel,
    samples: Dataset[Any],
    out: Path,
    settings: Settings,
    recipe: Recipe,
    data_id: str,
    collate: Callable[[list[Any]], dict[str, Any]] = default_collate,
) -> Summary:
    """Trains `model` in place, with checkpoints in `out`.

    Args:
        samples: Gives a sample for every index from 0 up, the same each time it is asked.
        data_id: Names the data and the model's shape, so that a run is not resumed on other data.
        collate: Turns samples into the arguments of `forward`.
    """
    arguments = TrainingArguments(
        output_dir=str(out),
        max_steps=settings.steps or _UNLIMITED_STEPS,
        seed=settings.seed,
        use_cpu=not torch.cuda.is_available(),
        bf16=recipe.mixed_precision and _has_native_bfloat16(),
        torch_compile=settings.compile,
        save_strategy="no",
        logging_steps=50,
        logging_nan_inf_filter=False,
        ignore_data_skip=True,
        disable_tqdm=True,
        report_to="none",
    )
    ranks = arguments.world_size
    batch_size = settings.batch_size or recipe.batch_size * ranks
    if batch_size % ranks:
        raise UsageError(f"--batch-size {batch_size} must be a multiple of the {ranks} processes.")
    rate = settings.learning_rate or recipe.rate
    run = {"data": data_id, "seed": settings.seed, "batch_size": batch_size, "learning_rate": rate}
    checkpoint, spent = checkpoints.newest(out, run) if settings.resume else (None, 0.0)
    if checkpoint is None:
        on_main(lambda: checkpoints.remove_all(out))
    clock = _Clock(settings, spent, run)
    optimizer = MuonAdam(model, recipe.matrix_rate * rate / recipe.rate, rate)
    trainer = _StepTrainer(
        model,
        arguments,
        data_collator=collate,
        train_dataset=samples,
        callbacks=[clock],
        optimizers=(optimizer, LambdaLR(optimizer, lambda step: clock.rate_factor(step))),
    )
    trainer.global_batch = batch_size
    trainer.remove_callback(PrinterCallback)
    with clock.catching_interrupts():
        trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    if clock.interrupted:
        raise KeyboardInterrupt(f"Saved a checkpoint in {out}. Continue with --resume.")
    model.eval()
    waiting = trainer.seconds_waiting / max(clock.seconds - spent, 1e-9)
    return Summary(trainer.state.global_step, clock.seconds, trainer.recent_loss, waiting)


def _has_native_bfloat16() -> bool:
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


class _StepTrainer(Trainer):
    global_batch = 1
    seconds_waiting = 0.0
    recent_loss = float("nan")

    def get_train_dataloader(self) -> DataLoader[Any]:
        def indices() -> Iterator[list[int]]:
            rank, ranks = self.args.process_index, self.args.world_size
            for first in count(self.state.global_step * self.global_batch, self.global_batch):
                yield list(range(first + rank, first + self.global_batch, ranks))

        dataset: Any = self.train_dataset
        return DataLoader(dataset, batch_sampler=indices(), collate_fn=self.data_collator)

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        started = time.perf_counter()
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        self.seconds_waiting += time.perf_counter() - started
        return batches, None

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        loss = model(**inputs).loss
        # Averaged over the processes, so that all of them stop together.
        shared = float(self.accelerator.reduce(loss.detach(), "mean"))
        if not abs(shared) < float("inf"):
            raise UsageError(
                f"The loss became {shared} at step {self.state.global_step + 1}. Any checkpoint in "
                f"{self.args.output_dir} is from before. Train with a lower --learning-rate."
            )
        recent = shared if self.recent_loss != self.recent_loss else self.recent_loss
        self.recent_loss = 0.98 * recent + 0.02 * shared
        return loss

    def floating_point_ops(self, inputs: Any) -> int:
        return 0


class _Clock(TrainerCallback):
    """Keeps the time, and decides for all processes at once when to save and when to stop."""

    def __init__(self, settings: Settings, spent: float, run: dict[str, Any]) -> None:
        self.settings, self.run = settings, run
        self.seconds = self.last_saved = spent
        self.interrupted = self.signalled = False

    def share_done(self, step: int) -> float:
        if self.settings.minutes:
            return min(1.0, self.seconds / (60 * self.settings.minutes))
        return min(1.0, step / (self.settings.steps or 1))

    def rate_factor(self, step: int) -> float:
        return min((step + 1) / WARMUP_STEPS, 1.0, (1 - self.share_done(step)) / DECAYING_SHARE)

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Ctrl-C finishes the step and saves. A second one stops at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(*_: Any) -> None:
            self.signalled = True
            signal.signal(signal.SIGINT, previous)

        previous = signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.origin = time.perf_counter() - self.seconds
        self.bar = progress(
            "Training",
            100,
            initial=int(100 * self.share_done(state.global_step)),
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        status = torch.tensor(
            [time.perf_counter() - self.origin, self.signalled], device=args.device
        )
        if args.world_size > 1:
            torch.distributed.all_reduce(status, torch.distributed.ReduceOp.MAX)
        self.seconds, self.interrupted = float(status[0]), bool(status[1])
        done, every = self.share_done(state.global_step), self.settings.save_steps
        overdue = self.seconds - self.last_saved > SECONDS_BETWEEN_SAVES
        control.should_training_stop = done >= 1 or self.interrupted
        control.should_save = control.should_training_stop or (
            state.global_step % every == 0 if every else overdue
        )
        self.bar.update(int(100 * done) - self.bar.n)

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if "loss" in kwargs["logs"]:
            self.bar.set_postfix(step=state.global_step, loss=kwargs["logs"]["loss"], refresh=False)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.last_saved = self.seconds
        processes().wait_for_everyone()
        if state.is_world_process_zero:
            folder = Path(args.output_dir) / f"checkpoint-{state.global_step}"
            checkpoints.seal(folder, self.run | {"seconds": self.seconds})

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()
