"""Flips and transposition of a grid, with the components of vectors and tensors transformed too."""

import re
from dataclasses import dataclass

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError

# A symmetry's number has one bit for each of these. The flips come first.
FLIP_FIRST, FLIP_SECOND, TRANSPOSE = 1, 2, 4
SYMMETRIES = range(8)

_OTHER_DIRECTION = str.maketrans("xyuvXYUV", "yxvuYXVU")
# Each pattern's group holds the directions: u and v count as x and y.
_COMPONENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:.*/)?([uv])(?:\d*|_.*|vel.*|wind)(?:@.*)?",
        r".*[_@/-]([xy]{1,2})(?:[@/].*)?",
        r"(?:.*/)?([xy])[_-].*",
        r"(?:[uvbmfj]|vel|mom)([xy])",
    )
]
_VORTICITY = re.compile(r".*(?:vort|omega|stream).*|psi|zeta|vo", re.IGNORECASE)


@dataclass(frozen=True)
class Symmetry:
    """Channel `c` of the result is `signs[c]` times the moved channel `sources[c]`."""

    number: int
    sources: tuple[int, ...]
    signs: tuple[int, ...]

    @classmethod
    def identity(cls, channels: int) -> "Symmetry":
        return cls(0, tuple(range(channels)), (1,) * channels)

    def move(self, field: np.ndarray) -> np.ndarray:
        field = field[
            :: -1 if self.number & FLIP_FIRST else 1, :: -1 if self.number & FLIP_SECOND else 1
        ]
        return field.T if self.number & TRANSPOSE else field


def symmetries(description: Description) -> list[Symmetry]:
    """All eight on a square grid with like axes, and else the four flips."""
    first, second = description.grid.axes
    if first.degrees or second.degrees:
        raise DataError("A rotating planet has no mirror images. Leave out --augment.")
    names, parts = (
        description.channel_names,
        [_component(name, description.channel_names) for name in description.channel_names],
    )
    along = dict(
        zip(
            (first.direction or "x", second.direction or "y"),
            (FLIP_FIRST, FLIP_SECOND),
            strict=True,
        )
    )
    if len(along) < 2 or (any(d for d, _ in parts) and None in (first.direction, second.direction)):
        raise DataError(
            "--augment must know which axis each vector component is along. Name them x and y in "
            "--dims."
        )
    widths = [
        abs(axis.values[-1] - axis.values[0]) if axis.values else 1 for axis in (first, second)
    ]
    square = (
        first.size == second.size
        and first.periodic == second.periodic
        and np.isclose(widths[0], widths[1], 0.01)
    )
    found = []
    for number in SYMMETRIES[: 8 if square else 4]:
        sources = [partner if number & TRANSPOSE else c for c, (_, partner) in enumerate(parts)]
        mirrors = [
            number.bit_count()
            if _VORTICITY.fullmatch(names[c])
            else sum(bool(number & along[d]) for d in parts[c][0])
            for c in sources
        ]
        found.append(Symmetry(number, tuple(sources), tuple((-1) ** count for count in mirrors)))
    return found


def _component(name: str, names: list[str]) -> tuple[str, int]:
    """The directions that a channel points in, and the channel with x and y exchanged."""
    for pattern in _COMPONENTS:
        if match := pattern.fullmatch(name):
            partner = (
                name[: match.start(1)] + match[1].translate(_OTHER_DIRECTION) + name[match.end(1) :]
            )
            if partner in names:
                return match[1].lower().replace("u", "x").replace("v", "y"), names.index(partner)
    return "", names.index(name)
