"""Outputs appear whole or not at all, and replace nothing unless asked to."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from phaedra_stack.errors import UsageError


def check_file(path: Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file.")
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise UsageError(f"{path} is also an input. Write to another file.")
    if path.exists() and not overwrite:
        raise UsageError(f"{path} exists. Choose another name, or pass --overwrite.")


def check_folder(path: Path, overwrite: bool, marks: Iterable[str], kind: str) -> None:
    """Only a folder that holds one of the `marks`, and so is an earlier output, may be replaced."""
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path} is a file. Name a folder.")
    if path.exists() and any(path.iterdir()):
        if not any(any(path.glob(mark)) for mark in marks):
            raise UsageError(
                f"{path} holds other files than {kind}. Name a new or an empty folder."
            )
        if not overwrite:
            raise UsageError(
                f"{path} already holds {kind}. Choose another name, or pass --overwrite."
            )


@contextmanager
def new_file(
    path: str | Path, overwrite: bool = True, inputs: Iterable[object] = ()
) -> Iterator[Path]:
    """Yields a hidden file beside `path`, which takes its place if nothing goes wrong."""
    path = Path(path)
    check_file(path, overwrite, [one for one in inputs if isinstance(one, str | Path)])
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def move_into(draft: Path, folder: Path, mark: str) -> None:
    """Moves the draft's entries into `folder`, and keeps whatever else is there.

    The file `mark` makes the folder look complete, so the old one goes first and the new one last.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / mark).unlink(missing_ok=True)
    for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == mark):
        if (old := folder / entry.name).is_dir():
            shutil.rmtree(old)
        shutil.move(entry, old)
    draft.rmdir()
