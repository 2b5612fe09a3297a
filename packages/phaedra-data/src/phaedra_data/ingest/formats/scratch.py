"""Disk space for the contents of archives, which cannot be read in place. It is freed at exit."""

import tempfile
from functools import cache
from pathlib import Path


@cache
def _root() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="phaedra-")


def scratch_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_root().name))
