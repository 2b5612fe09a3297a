"""What a user can set about any training run."""

from dataclasses import dataclass
from importlib.util import find_spec

from phaedra_stack.errors import UsageError

PRECISIONS = ("auto", "no", "bf16", "fp16")
LOGGERS = ("tensorboard", "wandb")
# Far above any use. Past the rate's limit, an optimiser's own float32 arithmetic overflows.
_LIMITS = {
    "minutes": 1e7,
    "steps": 2e9,
    "batch_size": 1e6,
    "learning_rate": 1e15,
    "save_steps": 1e18,
}


@dataclass(frozen=True)
class Settings:
    """How long and how to train. Give `minutes` or `steps`.

    Attributes:
        batch_size: Samples in a step, over all processes. By default, the model's recipe decides.
        learning_rate: The peak rate of Adam. The other rates of the recipe scale with it.
        save_steps: Steps between checkpoints. By default, one every two minutes.
        resume: Continue from the newest whole checkpoint in the output folder.
        compile: Use `torch.compile`, which needs a C++ compiler and pays only in long runs.
        mixed_precision: `auto` is bfloat16 for the large models, on a GPU that has it, and for a
            draft's MLPs on a CPU that has it.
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
            raise UsageError(
                "Say how long to train, with either $minutes or $steps.", minutes=..., steps=...
            )
        for name, limit in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not 0 < value <= limit:
                raise UsageError(
                    f"${name} is out of range. Give a positive number, of at most {limit:g}.",
                    **{name: value},
                )
        if not 0 <= self.seed < 2**32:
            raise UsageError(
                f"$seed is out of range. Give a number from 0 to {2**32 - 1}.", seed=self.seed
            )
        for name, choices in (("mixed_precision", PRECISIONS), ("report_to", (None, *LOGGERS))):
            if getattr(self, name) not in choices:
                raise UsageError(
                    f"${name} is unknown. Use one of: {', '.join(filter(None, choices))}.",
                    **{name: getattr(self, name)},
                )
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
        filter_decay: The weight decay of the Fourier filters.
    """

    batch_size: int
    rate: float
    matrix_rate: float | None
    mixed_precision: bool = False
    filter_decay: float = 0.0

    def global_batch(self, settings: Settings) -> int:
        # Here, so that bad settings are refused before torch loads.
        from phaedra_stack.runtime import processes

        ranks = processes().num_processes
        if (size := settings.batch_size or self.batch_size * ranks) % ranks:
            raise UsageError(
                f"$batch_size must be a multiple of the {ranks} processes.", batch_size=size
            )
        return size
