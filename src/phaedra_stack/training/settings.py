"""What a user can set about any training run."""

from dataclasses import dataclass
from importlib.util import find_spec

from phaedra_stack.errors import UsageError

PRECISIONS = ("auto", "no", "bf16", "fp16")
LOGGERS = ("tensorboard", "wandb")


@dataclass(frozen=True)
class Settings:
    """How long and how to train. Give `minutes` or `steps`.

    Attributes:
        batch_size: Samples in a step, over all processes. By default, the model's recipe decides.
        learning_rate: The peak rate of Adam. The other rates of the recipe scale with it.
        save_steps: Steps between checkpoints. By default, one every two minutes.
        resume: Continue from the newest whole checkpoint in the output folder.
        compile: Use `torch.compile`, which needs a C++ compiler and pays only in long runs.
        mixed_precision: `auto` is bfloat16 for the large models, on a GPU that has it.
        report_to: Where Trainer logs the loss: `tensorboard` or `wandb`.
    """

    minutes: float | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    save_steps: int | None = None
    seed: int = 0
    resume: bool = False
    compile: bool = False
    mixed_precision: str = "auto"
    report_to: str | None = None

    def __post_init__(self) -> None:
        if (self.minutes is None) == (self.steps is None):
            raise UsageError("Say how long to train, with either --minutes or --steps.")
        for name in ("minutes", "steps", "batch_size", "learning_rate", "save_steps"):
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise UsageError(f"--{name.replace('_', '-')} is {value}. Give a positive number.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed is {self.seed}. Give a number from 0 to {2**32 - 1}.")
        if self.mixed_precision not in PRECISIONS or self.report_to not in (None, *LOGGERS):
            raise UsageError(f"mixed_precision is one of {PRECISIONS}, and report_to of {LOGGERS}.")
        if self.report_to and not find_spec(self.report_to):
            raise UsageError(
                f"{self.report_to} is not installed. Run: pip install {self.report_to}"
            )


@dataclass(frozen=True)
class Recipe:
    """The defaults that suit one kind of model.

    Attributes:
        batch_size: Samples for each process.
        rate, matrix_rate: The peak rates of Adam and of Muon. Without the second, training follows
            the paper's Table 7.
    """

    batch_size: int
    rate: float
    matrix_rate: float | None
    mixed_precision: bool = False

    def global_batch(self, settings: Settings) -> int:
        # Here, so that bad settings are refused before torch loads.
        from phaedra_stack.runtime import processes

        ranks = processes().num_processes
        if (size := settings.batch_size or self.batch_size * ranks) % ranks:
            raise UsageError(f"--batch-size {size} must be a multiple of the {ranks} processes.")
        return size
