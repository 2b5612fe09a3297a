"""Matches the names that users type with those that files hold."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from phaedra_data.core.errors import DataError

VECTOR_NAME = re.compile(r".*(?:vel|moment|flux|force|wind|current|magnetic|displace).*", re.I)


def find(wanted: str, names: Iterable[str]) -> str | None:
    """The exact name; else the only one equal but for case; else the only path with that part."""
    names, wanted = list(names), wanted.strip().strip("/")
    if wanted in names:
        return wanted
    folded = f"/{wanted.lower()}/"
    same = [name for name in names if name.lower() == wanted.lower()]
    matches = same or [name for name in names if folded in f"/{name.lower()}/"]
    if len(matches) > 1:
        raise DataError(f"{wanted!r} could be any of {listing(matches)}. Give the full name.")
    return matches[0] if matches else None


def require(wanted: str, names: Iterable[str], kind: str) -> str:
    names = list(names)
    if (found := find(wanted, names)) is None:
        raise DataError(
            f"There is no {kind} {wanted!r}. Use one of: {listing(names, 40) or '(none)'}."
        )
    return found


def listing(items: Iterable[object], most: int = 12) -> str:
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def component_name(name: str, index: Iterable[int], axes: Sequence[str] = "xyz") -> str:
    """Such as velocity_x or stress_xy. A scalar keeps its name."""
    suffix = "".join(axes[i] for i in index)
    return f"{name}_{suffix}" if suffix else name


def natural_order(name: object) -> list[tuple[str, float]]:
    """A sort key that puts data_2 before data_10, and t0.25 before t0.5."""
    pieces = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", str(name))
    return [(text, float(number or -1)) for text, number in pieces]
