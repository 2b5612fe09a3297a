"""Notices a file that has changed since it was written."""

import hashlib
from pathlib import Path

from phaedra_data.core.errors import DataError


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_intact(file: Path, expected: str | None) -> bool:
    return file.is_file() and checksum(file) == expected


def require_intact(file: Path, expected: str | None) -> None:
    if not is_intact(file, expected):
        raise DataError(f"{file} is missing or damaged. Copy it again, or encode again.")
