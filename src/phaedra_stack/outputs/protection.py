"""What no `overwrite` allows: to replace an input, or a part of another output."""

import glob
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from phaedra_data.core.description import COORDINATES_FILE
from phaedra_data.core.errors import DataError
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import listed_files

# As far below a store's or a model's folder as its files lie.
_DEPTH = 3


def protect_inputs(files: Sequence[Path], inputs: Iterable[object]) -> None:
    """Refuses if one of the existing `files` is read, under any name or link."""
    if not files:
        return
    read = {_identity(path) for path in _paths_read(inputs) if _counts(path)}
    # A Zarr store is read as a folder.
    folders = {folder for file in files for folder in file.resolve().parents}
    within = {folder for folder in folders if _identity(folder) in read}
    for file in files:
        if _identity(file) in read or (within and within.intersection(file.resolve().parents)):
            raise UsageError(f"{file} is also an input. Write the output somewhere else.")


def protect_other_outputs(path: Path, files: Sequence[Path]) -> None:
    """Refuses if a store or a model in a folder above `path` lists one of `files`."""
    resolved = {file.resolve() for file in files}
    for folder in path.resolve().parents[:_DEPTH] if files else ():
        if resolved.intersection(listed_files(folder)):
            raise UsageError(f"{path} is a part of {folder}. Write the output somewhere else.")


def _counts(read: Path) -> bool:
    """A folder of data may hold an earlier output, whose coordinates are opened and skipped."""
    return read.exists() and not (
        read.name == COORDINATES_FILE and read in listed_files(read.parent)
    )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _paths_read(inputs: Iterable[Any]) -> Iterator[Path]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            yield from _typed(Path(os.path.expanduser(given)))
        elif isinstance(given, list | tuple):
            yield from _paths_read(given)
        elif isinstance(getattr(given, "encoding", None), dict):
            # An xarray object, whose variables know the files that they came from.
            arrays = [given, *getattr(given, "variables", {}).values()]
            yield from _paths_read({array.encoding.get("source") for array in arrays})
        else:
            yield from map(Path, getattr(given, "files", ()))


def _typed(path: Path) -> list[Path]:
    """The files behind a name. One that is no path here, such as a Hub id, has none."""
    from phaedra_data.ingest.paths import list_files

    if not path.exists():
        return [file for match in glob.glob(str(path)) for file in _typed(Path(match))]
    if not path.is_dir():
        return [path]
    if listed := listed_files(path):
        return listed
    # Reading the folder says what is wrong with it, and says it once.
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        return list(list_files([path]))
    return []
