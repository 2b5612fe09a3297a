"""Outputs that are folders. Files that an earlier output does not list are left as they are."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import JOURNAL, FolderKind, journal_files, listed_files
from phaedra_stack.outputs.locks import locked
from phaedra_stack.outputs.protection import protect_inputs, protect_other_outputs


def check_folder(
    path: Path, kind: FolderKind, overwrite: bool, inputs: Iterable[object] = ()
) -> None:
    """Allows a new or empty folder, or with `overwrite` one that holds an output of this kind."""
    if not path.exists():
        return
    if not path.is_dir():
        raise UsageError(f"{path} is a file. Name a folder.")
    finished, interrupted = kind.finished(path), (path / JOURNAL).exists()
    listed = [*finished, *kind.unfinished(path), *journal_files(path)]
    if not listed and not interrupted and _holds_files(path, kind):
        raise UsageError(
            f"{path} holds other files than {kind.title}. Name a new or an empty folder."
        )
    _require_free([path / name for name in kind.names], listed, kind)
    protect_inputs(listed, inputs)
    protect_other_outputs(path, listed)
    if finished and not (overwrite or interrupted):
        raise UsageError(
            f"{path} already holds {kind.title}. Choose another name, or pass $overwrite.",
            overwrite=True,
        )


@contextmanager
def claimed_folder(
    path: Path, kind: FolderKind, overwrite: bool, inputs: Iterable[object] = ()
) -> Iterator[None]:
    with locked(path):
        check_folder(path, kind, overwrite, inputs)
        yield


def _holds_files(folder: Path, kind: FolderKind) -> bool:
    """Hidden entries, such as .gitkeep, and empty folders are in nobody's way."""
    return any(
        not entry.is_dir() or any(inner.is_file() for inner in entry.rglob("*"))
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name not in kind.companions
    )


def _require_free(wanted: Iterable[Path], listed: Iterable[Path], kind: FolderKind) -> None:
    replaceable = set(listed)
    for file in wanted:
        if (file.exists() or file.is_symlink()) and file not in replaceable:
            raise UsageError(
                f"{file} is no part of {kind.title}, and a new one would replace it. Move it "
                "away, or name another folder."
            )


def replace_contents(folder: Path, kind: FolderKind, draft: Path, names: Sequence[str]) -> None:
    """Moves the files `names` from `draft` into `folder`, in place of the earlier output's.

    The last name is the file that makes the folder look complete. The journal keeps every file
    known in between, so that the next run can finish what a kill interrupts.
    """
    old = list(dict.fromkeys([*kind.finished(folder), *journal_files(folder)]))
    subfolders = {folder / parent for name in names for parent in Path(name).parents}
    _require_free([*filter(Path.is_file, subfolders), *(folder / n for n in names)], old, kind)
    folder.mkdir(parents=True, exist_ok=True)
    follow_umask(draft)
    lines = [*(file.relative_to(folder).as_posix() for file in old), *names]
    with (folder / JOURNAL).open("a", encoding="utf-8") as journal:
        journal.write("".join(f"{line}\n" for line in lines))
    remove(old, folder)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft / name, folder / name)
    (folder / JOURNAL).unlink()


def remove(files: Sequence[Path], within: Path) -> None:
    """Removes listed files in their order, and the folders below `within` that this empties."""
    for file in files:
        file.unlink(missing_ok=True)
    emptied = {folder for file in files for folder in file.parents if within in folder.parents}
    remove_empty(sorted(emptied, reverse=True))


def remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def follow_umask(folder: Path) -> None:
    """safetensors writes files that only their owner can read. The config has the right mode."""
    files = listed_files(folder)
    for example in [file for file in files if file.name == "config.json"][:1]:
        for weights in (file for file in files if file.suffix == ".safetensors"):
            # Some mounted buckets have no modes.
            with suppress(PermissionError):
                shutil.copymode(example, weights)


@contextmanager
def explaining_failed_writes(path: Path, remedy: str, **options: object) -> Iterator[None]:
    """On a full disk each library raises an error of its own, down to a bare `Exception`."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        existing = next(place for place in (path, *path.absolute().parents) if place.exists())
        free = shutil.disk_usage(existing).free
        raise UsageError(
            f"Could not write {path}, with {free / 1e6:,.0f} MB left on the disk ({error}). "
            f"{remedy}",
            **options,
        ) from error


def restart_advice(fault: str, overwrite: bool) -> UsageError:
    """For work that cannot be resumed. `fault` ends in the first remedy, and this adds the last."""
    how = "without $resume" if overwrite else "with $overwrite in place of $resume"
    return UsageError(f"{fault}, or start again {how}.", resume=True, overwrite=True)
