"""Trainer's `checkpoint-<step>` folders, made safe against a kill in the middle of a save."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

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

FORMAT_VERSION = 3
_IDENTITY = "data and model"


class Identity(NamedTuple):
    """What a run is of, so that its checkpoint is resumed by no other.

    Attributes:
        facts: Plain values that name the data and the model.
        older_text: What stood for them in a checkpoint of an older format.
    """

    facts: Mapping[str, Any]
    older_text: str = ""

    def record(self, version: int = FORMAT_VERSION) -> dict[str, str]:
        text = json.dumps(self.facts, sort_keys=True) if version > 1 else self.older_text
        return {_IDENTITY: hashlib.sha256(text.encode()).hexdigest()[:12]}


class Checkpoint(NamedTuple):
    folder: Path
    record: dict[str, Any]

    def check_is_of(self, identity: Identity, settings: Mapping[str, Any]) -> None:
        for key, value in (identity.record(self.record["format_version"]) | dict(settings)).items():
            if self.record.get(key) != value:
                raise ResumeError(
                    f"{self.folder} was trained with other settings ({key}: "
                    f"{self.record.get(key)}, not {value}). Resume with the first command"
                )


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


def newest(out: Path) -> Checkpoint | None:
    """The newest whole checkpoint, with its files checked."""
    whole = _whole(out)
    return Checkpoint(whole[-1], _checked_record(whole[-1])) if whole else None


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
