"""Flips and exchanges of a grid's axes, with the components of vectors and tensors transformed."""

import math
import re
import warnings
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError, DataWarning
from phaedra_data.core.grid import Axis
from phaedra_data.core.names import VECTOR_NAME

# The attribute by which a variable says that it is a vector's "x", "y" or "z" component.
VECTOR_COMPONENT = "vector_component"
_DIRECTION = str.maketrans("uvw123", "xyzxyz")
# Each pattern's group holds the directions: u, v and w, or 1, 2 and 3, count as x, y and z.
_COMPONENTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r".*[_@/-]([xyz]{1,2})(?:[@/].*)?",
        r"(?:.*/)?([uvw])(?:\d*|_.*|vel.*|wind)(?:@.*)?",
        r"(?:.*/)?([xyz])[_-].*",
        r"(?:[uvbmfj]|vel|mom)([xyz])",
        r"(?:vel|mom|[vbm]x|bcc)([123])",
    )
]
_VORTICITY = re.compile(r".*(?:vort|omega|stream).*|psi|zeta|vo", re.IGNORECASE)
_OF_A_FLOW = {"rho", "density", "p", "pressure", "h"}


@dataclass(frozen=True)
class Symmetry:
    """Channel `c` of the result is `signs[c]` times the moved channel `sources[c]`.

    The lowest `rank` bits of `number` flip an axis each. The rest count the orders of the axes.
    """

    number: int
    sources: tuple[int, ...]
    signs: tuple[int, ...]
    rank: int = 2

    @classmethod
    def identity(cls, channels: int) -> "Symmetry":
        return cls(0, tuple(range(channels)), (1,) * channels)

    @property
    def flips(self) -> tuple[int, ...]:
        """The grid's axes that are reversed, before they are reordered."""
        return tuple(axis for axis in range(self.rank) if self.number >> axis & 1)

    @property
    def order(self) -> tuple[int, ...]:
        """Axis `i` of the result is the grid's axis `order[i]`."""
        return list(permutations(range(self.rank)))[self.number >> self.rank]

    def move(self, field: np.ndarray) -> np.ndarray:
        """Moves the points of [..., *grid]."""
        if not self.number:
            return field
        flipped = np.flip(field, tuple(axis - self.rank for axis in self.flips))
        return np.moveaxis(flipped, [a - self.rank for a in self.order], range(-self.rank, 0))


def symmetries(description: Description) -> list[Symmetry]:
    """Every flip, with every exchange of like axes: up to 2 on a line, 8 and 48 above.

    The identity comes first. Only on lines and planes is a symmetry's place always its number.
    """
    axes, names = description.grid.axes, description.channel_names
    if any(axis.degrees for axis in axes):
        raise DataError(
            "A rotating planet has no mirror images. Leave out $augment or $symmetries.",
            augment=...,
            symmetries=...,
        )
    directions = _directions(axes)
    components = [_component(description, name, directions) for name in names]
    guessed = len(axes) > 1 and any(axis.direction is None for axis in axes)
    if len(set(directions)) < len(axes) or (guessed and any(components)):
        raise DataError(
            "To mirror a vector, the axis that each component is along must be known. Name the "
            "axes x, y and z in $dims.",
            dims=...,
        )
    _warn_of_numbered_vectors(description)
    found = []
    for number in range(math.factorial(len(axes)) << len(axes)):
        move = Symmetry(number, (), (), len(axes))
        if not all(_alike(axis, axes[i]) for axis, i in zip(axes, move.order, strict=True)):
            continue
        taken_from = {directions[i]: directions[old] for i, old in enumerate(move.order)}
        reversed_directions = {directions[axis] for axis in move.flips}
        mirrorings = len(move.flips) + sum(a > b for a, b in combinations(move.order, 2))
        sources, signs = [], []
        for name, component in zip(names, components, strict=True):
            along = [taken_from.get(d, d) for d in component.directions] if component else []
            # A symmetric tensor may keep only one of xy and yx.
            partners = [component.pointing(d) for d in (along, along[::-1])] if component else []
            sources.append(names.index(next((p for p in partners if p in names), name)))
            turns = sum(direction in reversed_directions for direction in along)
            signs.append((-1) ** (turns + mirrorings * bool(_VORTICITY.fullmatch(name))))
        if len(set(sources)) == len(names):
            found.append(Symmetry(number, tuple(sources), tuple(signs), len(axes)))
    return found


def _warn_of_numbered_vectors(description: Description) -> None:
    for name in description.channel_names:
        if name.endswith("@0") and VECTOR_NAME.fullmatch(name):
            message = (
                f"The components of {name[:-2]} are only numbered, and so are mirrored as scalars. "
                "Give each the name of its axis, as in $rename."
            )
            warnings.warn(DataWarning(message, rename={name: f"{name[:-2]}_x"}), stacklevel=3)


def _directions(axes: tuple[Axis, ...]) -> list[str]:
    unused = iter(d for d in "xyz" if d not in [axis.direction for axis in axes])
    return [axis.direction or next(unused) for axis in axes]


def _alike(a: Axis, b: Axis) -> bool:
    widths = [abs(axis.values[-1] - axis.values[0]) if axis.values else 1 for axis in (a, b)]
    return (a.size, a.periodic) == (b.size, b.periodic) and math.isclose(*widths, rel_tol=0.01)


@dataclass(frozen=True)
class _Component:
    """A name in three parts, of which `letters` says where the channel points."""

    before: str
    letters: str
    after: str

    @property
    def directions(self) -> str:
        return self.letters.lower().translate(_DIRECTION)

    def pointing(self, directions: list[str]) -> str:
        alphabet = next(a for a in ("xyz", "uvw", "123") if self.letters[0].lower() in a)
        letters = "".join(alphabet["xyz".index(direction)] for direction in directions)
        return self.before + (letters.upper() if self.letters.isupper() else letters) + self.after


def _component(description: Description, name: str, directions: list[str]) -> _Component | None:
    """A name counts only beside those of the other components: u alone may be any unknown."""
    names = description.channel_names
    matches = filter(None, (pattern.fullmatch(name) for pattern in _COMPONENTS))
    found = [_Component(name[: m.start(1)], m[1], name[m.end(1) :]) for m in matches]
    if len(directions) == 1:
        return _component_on_a_line(description, name, found, directions[0])
    for component in found:
        rotations = (
            dict(zip(directions, directions[shift:] + directions[:shift], strict=True))
            for shift in range(1, len(directions))
        )
        partners = ([turned.get(d, d) for d in component.directions] for turned in rotations)
        known = [
            component.pointing(along) in names or component.pointing(along[::-1]) in names
            for along in partners
        ]
        if all(known):
            return component
    return None


def _component_on_a_line(
    description: Description, name: str, found: list[_Component], direction: str
) -> _Component | None:
    variable = description.channels[description.channel_names.index(name)].variable
    if description.variables[variable].attrs.get(VECTOR_COMPONENT) == direction:
        return _Component(f"{name}_", direction, "")
    component = next((c for c in found if direction in c.directions), None)
    in_a_flow = _OF_A_FLOW & {other.lower() for other in description.channel_names}
    if component and component.letters.lower() in "uvw" and not in_a_flow:
        message = (
            f"{name} is mirrored as a scalar. If it is a velocity, which changes sign, call it "
            f"velocity_{direction} with $rename."
        )
        warnings.warn(DataWarning(message, rename=...), stacklevel=4)
        return None
    return component
