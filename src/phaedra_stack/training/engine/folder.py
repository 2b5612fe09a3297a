"""A training run's output folder: checkpoints while it runs, and the model once it has finished."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import on_main
from phaedra_stack.training.engine import checkpoints

_DRAFT = ".phaedra-saving"


class Saveable(Protocol):
    def save_pretrained(self, folder: Path, /) -> None: ...


@contextmanager
def claimed(
    out: Path, resume: bool, overwrite: bool, inputs: Iterable[object] = ()
) -> Iterator[None]:
    """Checks `out` and locks it for a whole training. The first process holds the lock."""

    def claim() -> None:
        stack.enter_context(outputs.locked(out))
        begun = bool(outputs.MODEL.unfinished(out))
        outputs.check_folder(out, outputs.MODEL, overwrite or begun, inputs)
        if begun and not (resume or overwrite):
            raise UsageError(
                f"{out} holds an earlier run. Continue it with $resume, or pass $overwrite.",
                resume=True,
                overwrite=True,
            )

    with ExitStack() as stack:
        on_main(claim)
        try:
            yield
        except checkpoints.ResumeError as error:
            raise outputs.restart_advice(error.message, overwrite) from None


@contextmanager
def writing(checkpoint: Path, kept: str) -> Iterator[None]:
    """Around the saving of a checkpoint's files. A failure leaves none of them."""
    checkpoints.check_free(checkpoint)
    try:
        with _explained(checkpoint, kept):
            checkpoints.begin(checkpoint)
            yield
    except UsageError:
        checkpoints.remove(checkpoint)
        raise


def save(finish: Callable[[], Saveable], out: Path, mark: str) -> None:
    """Only the first process calls `finish`. `mark` is the file that shows a model to be whole."""

    def on_disk() -> None:
        draft, finished = out / _DRAFT, finish()
        shutil.rmtree(draft, ignore_errors=True)
        try:
            with _explained(out, "Every step is in the last checkpoint"):
                finished.save_pretrained(draft)
                files = (file for file in draft.rglob("*") if file.is_file())
                names = {file.relative_to(draft).as_posix() for file in files}
                outputs.replace_contents(out, outputs.MODEL, draft, [*sorted(names - {mark}), mark])
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    on_main(on_disk)


def _explained(path: Path, kept: str) -> AbstractContextManager[None]:
    remedy = f"{kept}. Free some space, and continue with $resume."
    return outputs.explaining_failed_writes(path, remedy, resume=True)
