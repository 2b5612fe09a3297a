"""A training run's output folder: checkpoints while it runs, and the model once it has finished."""

import shutil
from pathlib import Path
from typing import Protocol

from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import on_main

_DRAFT = ".saving"


class Saveable(Protocol):
    def save_pretrained(self, folder: Path, /) -> None: ...


def check(out: Path, resume: bool, overwrite: bool) -> None:
    def on_disk() -> None:
        begun = any(out.glob("checkpoint-*"))
        if begun and not (resume or overwrite):
            raise UsageError(
                f"{out} holds an earlier run. Continue it with --resume, or pass --overwrite."
            )
        outputs.check_folder(
            out, overwrite or begun, ["checkpoint-*", "model.safetensors"], "a model"
        )

    on_main(on_disk)


def save(model: Saveable, out: Path, mark: str) -> None:
    """`mark` is the file by which a loader knows a finished model."""

    def on_disk() -> None:
        shutil.rmtree(out / _DRAFT, ignore_errors=True)
        model.save_pretrained(out / _DRAFT)
        outputs.move_into(out / _DRAFT, out, mark)

    on_main(on_disk)
