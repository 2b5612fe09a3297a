"""A training run's output folder: checkpoints while it runs, and the model once it has finished."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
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


@contextmanager
def claimed(out: Path, resume: bool, overwrite: bool, inputs: Iterable[object]) -> Iterator[None]:
    check(out, resume, overwrite)
    yield


@contextmanager
def writing(draft: Path, kept: str) -> Iterator[None]:
    """On a full disk each library raises an error of its own. All leave a draft to remove."""
    try:
        yield
    except Exception as error:
        free = shutil.disk_usage(draft.parent).free
        shutil.rmtree(draft, ignore_errors=True)
        raise UsageError(
            f"Could not write {draft}, with {free / 1e6:,.0f} MB left on the disk ({error}). "
            f"{kept}. Free some space, and continue with --resume."
        ) from error


def save(finish: Callable[[], Saveable], out: Path, mark: str) -> None:
    """Only the first process calls `finish`. `mark` is the file that shows a model to be whole."""

    def on_disk() -> None:
        shutil.rmtree(out / _DRAFT, ignore_errors=True)
        finished = finish()
        with writing(out / _DRAFT, "Every step is in the last checkpoint"):
            finished.save_pretrained(out / _DRAFT)
        outputs.move_into(out / _DRAFT, out, mark)

    on_main(on_disk)
