"""Names for files and models in scores and reports. Those get shared, so they hold no folders."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path


def short_name(path: str | Path) -> str:
    return Path(os.path.abspath(path)).name


def distinct_names(things: Sequence[object], kind: str, taken: Collection[str] = ()) -> list[str]:
    """A path goes by its last part, and anything else by `kind`. Names that repeat are numbered."""
    names = [short_name(one) if isinstance(one, str | Path) else kind for one in things]
    repeated = {kind, *taken, *(name for name in names if names.count(name) > 1)}
    return [f"{name} {i}" if name in repeated else name for i, name in enumerate(names, 1)]
