"""Progress bars that suit a terminal and a log file alike."""

import os
import sys
from typing import Any

from tqdm.auto import tqdm


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def progress(label: str, total: int, iterable: Any = None, **options: Any) -> Any:
    """Short jobs show no bar, and a log gets an update every ten seconds."""
    pace = 0.1 if sys.stderr.isatty() else 10
    hidden = not is_first_process()
    return tqdm(iterable, label, total, mininterval=pace, delay=1, disable=hidden, **options)
