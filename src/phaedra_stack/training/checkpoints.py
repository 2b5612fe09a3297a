"""Trainer's `checkpoint-<step>` folders, made safe against a kill in the middle of a save."""

import json
import shutil
from pathlib import Path
from typing import Any

from phaedra_data.store.writing import checksum
from phaedra_stack.errors import UsageError

FORMAT_VERSION = 1
# Written last, so a folder that has it is whole.
RECORD = "run.json"


def _folders(out: Path) -> list[Path]:
    numbered = (p for p in out.glob("checkpoint-*") if p.name.removeprefix("checkpoint-").isdigit())
    return sorted(numbered, key=lambda folder: int(folder.name.removeprefix("checkpoint-")))


def seal(folder: Path, record: dict[str, Any]) -> None:
    """Marks a checkpoint as whole, and only then removes the others."""
    draft = folder / f"{RECORD}.partial"
    files = (file for file in folder.rglob("*") if file.is_file() and not file.match(f"{RECORD}*"))
    checksums = {str(file.relative_to(folder)): checksum(file) for file in files}
    draft.write_text(
        json.dumps({"format_version": FORMAT_VERSION, **record, "checksums": checksums}, indent=2)
    )
    draft.replace(folder / RECORD)
    remove_all(folder.parent, but=folder)


def remove_all(out: Path, but: Path | None = None) -> None:
    for folder in _folders(out):
        if folder != but:
            (folder / RECORD).unlink(missing_ok=True)
            shutil.rmtree(folder)


def newest(out: Path, run: dict[str, Any]) -> tuple[Path | None, float]:
    """The newest whole checkpoint of this run, if any, and the seconds spent until then."""
    whole = [folder for folder in _folders(out) if (folder / RECORD).exists()]
    if not whole:
        return None, 0.0
    record = _checked_record(whole[-1])
    for key, value in json.loads(json.dumps(run)).items():
        if record[key] != value:
            raise UsageError(
                f"{whole[-1]} was trained with other settings ({key}: {record[key]}, not "
                f"{value}). Resume with the first command, or start again with --overwrite."
            )
    return whole[-1], record["seconds"]


def _checked_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version, checksums = record["format_version"], record.get("checksums", {})
    except (ValueError, KeyError):
        raise _damaged(folder / RECORD) from None
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{folder} has format {version}, which is newer than this release. Upgrade."
        )
    for name, expected in checksums.items():
        if not (folder / name).is_file() or checksum(folder / name) != expected:
            raise _damaged(folder / name)
    return record


def _damaged(file: Path) -> UsageError:
    return UsageError(
        f"{file} is missing or damaged. Copy it again, or start again with --overwrite."
    )
