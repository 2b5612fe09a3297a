"""What a user can set about any training run."""

from dataclasses import dataclass

from phaedra_stack.errors import UsageError


@dataclass(frozen=True)
class Settings:
    """How long and how to train. Give `minutes` or `steps`.

    Attributes:
        batch_size: Samples in a step, over all processes. By default, the model's recipe decides.
        learning_rate: The peak rate of Adam. The other rates of the recipe scale with it.
        save_steps: Steps between checkpoints. By default, one every two minutes.
        resume: Continue from the newest whole checkpoint in the output folder.
        compile: Use `torch.compile`, which needs a C++ compiler and pays only in long runs.
    """

    minutes: float | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    save_steps: int | None = None
    seed: int = 0
    resume: bool = False
    compile: bool = False

    def __post_init__(self) -> None:
        if (self.minutes is None) == (self.steps is None):
            raise UsageError("Say how long to train, with either --minutes or --steps.")
        for name in ("minutes", "steps", "batch_size", "learning_rate", "save_steps"):
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise UsageError(f"--{name.replace('_', '-')} is {value}. Give a positive number.")


@dataclass(frozen=True)
class Recipe:
    """The defaults that suit one kind of model. `batch_size` is for each process."""

    batch_size: int
    rate: float
    matrix_rate: float
    mixed_precision: bool = False
