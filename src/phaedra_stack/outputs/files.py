"""Outputs that are single files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.locks import locked
from phaedra_stack.outputs.protection import protect_inputs, protect_other_outputs


def check_file(path: str | Path, overwrite: bool, inputs: Iterable[object] = ()) -> None:
    """Refuses what `new_file` would, before any slow work.

    Args:
        inputs: Whatever the run reads: paths of files or folders, patterns, sources, stores and
            xarray objects, or lists of them. Anything else is passed over.
    """
    path = Path(path).expanduser()
    if not path.exists():
        return
    if not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise UsageError(f"{path} is {kind}. Name a file.")
    protect_inputs([path], inputs)
    protect_other_outputs(path, [path])
    if not overwrite:
        raise UsageError(f"{path} exists. Choose another name, or pass $overwrite.", overwrite=True)


@contextmanager
def new_file(
    path: str | Path, overwrite: bool = True, inputs: Iterable[object] = ()
) -> Iterator[Path]:
    """Locks `path`, and yields a hidden file that takes its place if nothing goes wrong."""
    path, inputs = Path(path).expanduser(), list(inputs)
    with locked(path):
        check_file(path, overwrite, inputs)
        # Under the lock, any other draft is a killed run's.
        for stale in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            if re.fullmatch(rf"\.{re.escape(path.name)}\.\d+\.partial", stale.name):
                stale.unlink()
        draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def new_files(
    paths: Sequence[str | Path | None], overwrite: bool, inputs: Iterable[object] = ()
) -> Iterator[list[Path | None]]:
    """`new_file` for each of a run's outputs. One that is not wanted is None, and so its draft."""
    places, inputs = [Path(path).expanduser().resolve() for path in paths if path], list(inputs)
    if twice := [place for place in places if places.count(place) > 1]:
        raise UsageError(f"{twice[0]} is named for two outputs. Give each a file of its own.")
    with ExitStack() as stack:
        yield [
            stack.enter_context(new_file(path, overwrite, inputs)) if path else None
            for path in paths
        ]
