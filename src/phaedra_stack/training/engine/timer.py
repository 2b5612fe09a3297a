"""The time that a run has spent, and when it saves and stops."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from phaedra_data.core.progress import progress
from phaedra_stack.runtime import on_main, processes
from phaedra_stack.training.engine import checkpoints
from phaedra_stack.training.engine.settings import Settings

SECONDS_BETWEEN_SAVES = 120
# Ctrl-C, and what a scheduler sends before it kills a job.
_STOPS = (signal.SIGINT, signal.SIGTERM)


class Timer(TrainerCallback):
    """Keeps the time, and decides for all processes at once when to validate, save and stop."""

    def __init__(
        self, settings: Settings, spent: float, run: dict[str, Any], validated_at: Sequence[float]
    ) -> None:
        """`validated_at` are shares of the training."""
        self.settings, self.run, self.validated_at = settings, run, validated_at
        self.shown: dict[str, Any] = {}
        self.seconds = self.last_saved = spent
        self.interrupted = self.signalled = False

    def share_done(self, step: int) -> float:
        if self.settings.minutes:
            return min(1.0, self.seconds / (60 * self.settings.minutes))
        return min(1.0, step / (self.settings.steps or 1))

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Ctrl-C finishes the step and saves. A second one stops at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(*_: Any) -> None:
            self.signalled = True
            signal.signal(signal.SIGINT, previous[signal.SIGINT])

        previous = {stop: signal.signal(stop, note) for stop in _STOPS}
        try:
            yield
        finally:
            for stop, handler in previous.items():
                signal.signal(stop, handler)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.origin = time.perf_counter() - self.seconds
        self.done = self.share_done(state.global_step)
        self.bar = progress(
            "Training",
            100,
            initial=int(100 * self.share_done(state.global_step)),
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds, self.interrupted = time.perf_counter() - self.origin, self.signalled
        if args.world_size > 1:
            status = torch.tensor([self.seconds, self.interrupted], device=args.device)
            torch.distributed.all_reduce(status, torch.distributed.ReduceOp.MAX)
            self.seconds, self.interrupted = float(status[0]), bool(status[1])
        done, every = self.share_done(state.global_step), self.settings.save_steps
        overdue = self.seconds - self.last_saved > SECONDS_BETWEEN_SAVES
        control.should_training_stop = done >= 1 or self.interrupted
        control.should_save = control.should_training_stop or (
            state.global_step % every == 0 if every else overdue
        )
        control.should_evaluate = any(self.done < share <= done for share in self.validated_at)
        self.done = done
        self.bar.update(int(100 * done) - self.bar.n)

    def on_log(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        for key, value in kwargs["logs"].items():
            if key == "loss" or key.startswith("eval_"):
                self.shown[key.replace("eval_error", "validation").removeprefix("eval_")] = value
        self.bar.set_postfix({"step": state.global_step} | self.shown, refresh=False)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.last_saved = self.seconds
        processes().wait_for_everyone()
        folder = Path(args.output_dir) / f"checkpoint-{state.global_step}"
        on_main(lambda: checkpoints.seal(folder, self.run | {"seconds": self.seconds}))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()
