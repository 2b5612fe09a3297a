"""Trainer's `checkpoint-<step>` folders, made safe against a kill in the middle of a save."""

import json
from pathlib import Path
from typing import Any

from phaedra_data.store.checksums import checksum
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import (
    CHECKPOINT_DRAFT,
    CHECKPOINT_RECORD,
    SIGNATURE,
    checkpoint_files,
    checkpoint_folders,
)

FORMAT_VERSION = 1


class ResumeError(UsageError):
    """Ends in a first remedy. `folder.claimed` adds how to start again."""


def _whole(out: Path) -> list[Path]:
    return [f for f in checkpoint_folders(out) if f / CHECKPOINT_RECORD in checkpoint_files(f)]


def check_free(folder: Path) -> None:
    """Refuses to save over another program's checkpoint."""
    names = {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}
    if not names or checkpoint_files(folder):
        return
    # The first release did not mark a save that was under way. One has the files of the last.
    saved = {f.relative_to(last) for last in _whole(folder.parent) for f in checkpoint_files(last)}
    if not names <= saved:
        raise UsageError(
            f"{folder} was not written by this run, which would replace it. Move it away, and "
            "continue with $resume.",
            resume=True,
        )


def begin(folder: Path) -> None:
    """Marks a checkpoint as this product's before its first file is written."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CHECKPOINT_DRAFT).touch()


def seal(folder: Path, record: dict[str, Any]) -> None:
    """Marks a checkpoint as whole, and only then removes the others."""
    outputs.follow_umask(folder)
    marks = (CHECKPOINT_DRAFT, CHECKPOINT_RECORD)
    files = (file for file in folder.rglob("*") if file.is_file() and file.name not in marks)
    checksums = {file.relative_to(folder).as_posix(): checksum(file) for file in files}
    record = {**SIGNATURE, "format_version": FORMAT_VERSION, **record, "checksums": checksums}
    (folder / CHECKPOINT_DRAFT).write_text(json.dumps(record, indent=2))
    (folder / CHECKPOINT_DRAFT).replace(folder / CHECKPOINT_RECORD)
    remove_all(folder.parent, but=folder)


def remove(folder: Path) -> None:
    """Takes only the files that the checkpoint lists. It stops being whole first."""
    if folder / CHECKPOINT_RECORD in checkpoint_files(folder):
        (folder / CHECKPOINT_RECORD).replace(folder / CHECKPOINT_DRAFT)
    outputs.remove(checkpoint_files(folder), folder)
    outputs.remove_empty([folder])


def remove_all(out: Path, but: Path | None = None) -> None:
    for folder in checkpoint_folders(out):
        if folder != but:
            remove(folder)


def newest(out: Path, run: dict[str, Any]) -> tuple[Path | None, float]:
    """The newest whole checkpoint of this run, if any, and the seconds spent until then."""
    if not (whole := _whole(out)):
        return None, 0.0
    record = _checked_record(whole[-1])
    for key, value in json.loads(json.dumps(run)).items():
        if record.get(key) != value:
            raise ResumeError(
                f"{whole[-1]} was trained with other settings ({key}: {record.get(key)}, not "
                f"{value}). Resume with the first command"
            )
    return whole[-1], record["seconds"]


def _checked_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / CHECKPOINT_RECORD).read_bytes())
        newer, checksums = record["format_version"] > FORMAT_VERSION, record.get("checksums", {})
        record["seconds"] = float(record["seconds"])
    except (ValueError, KeyError, TypeError):
        raise _damaged(folder / CHECKPOINT_RECORD) from None
    if newer:
        raise UsageError(
            f"{folder} has format {record['format_version']}, which is newer than this release. "
            "Upgrade."
        )
    for name, expected in checksums.items():
        if not (folder / name).is_file() or checksum(folder / name) != expected:
            raise _damaged(folder / name)
    return record


def _damaged(file: Path) -> ResumeError:
    return ResumeError(f"{file} is missing or damaged. Copy it again")
