"""Flips and exchanges of a grid's axes, with the components of vectors and tensors transformed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np

from phaedra_data.core.description import Vector
from phaedra_data.core.grid import Axis, Grid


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

    @property
    def handedness(self) -> int:
        """1 for a rotation, and -1 for a mirror image."""
        exchanges = sum(a > b for a, b in combinations(self.order, 2))
        return -1 if (len(self.flips) + exchanges) % 2 else 1

    def move(self, field: np.ndarray) -> np.ndarray:
        """Moves the points of [..., *grid]."""
        if not self.number:
            return field
        flipped = np.flip(field, tuple(axis - self.rank for axis in self.flips))
        return np.moveaxis(flipped, [a - self.rank for a in self.order], range(-self.rank, 0))


def on_the_globe(grid: Grid) -> bool:
    return grid.places is not None or any(axis.degrees for axis in grid.axes)


def axis_directions(grid: Grid) -> list[str]:
    """The direction of each axis. Those that do not tell get the unused ones, in order."""
    unused = iter(d for d in "xyz" if d not in [axis.direction for axis in grid.axes])
    return [axis.direction or next(unused) for axis in grid.axes]


def has_directions(grid: Grid) -> bool:
    """True if it is known which axis is x, which y and which z."""
    return grid.rank == 1 or len({axis.direction for axis in grid.axes} - {None}) == grid.rank


def spacing(axis: Axis) -> float:
    """The mean step, which is negative where the coordinate falls, and 1 without coordinates."""
    values = axis.values or ()
    return (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else 1.0


def grid_moves(grid: Grid) -> list[Symmetry]:
    """Every flip, with every exchange of like axes. They move points, and have no channels yet."""
    axes = grid.axes
    moves = (Symmetry(n, (), (), grid.rank) for n in range(math.factorial(grid.rank) << grid.rank))
    return [m for m in moves if all(_alike(a, axes[i]) for a, i in zip(axes, m.order, strict=True))]


def _alike(a: Axis, b: Axis) -> bool:
    same_step = math.isclose(abs(spacing(a)), abs(spacing(b)), rel_tol=0.01)
    return (a.size, a.periodic) == (b.size, b.periodic) and same_step


def with_channels(
    move: Symmetry, grid: Grid, names: Sequence[str], vectors: Iterable[Vector]
) -> Symmetry | None:
    """What `move` does to the channels `names`. None if it needs a component that they lack."""
    directions, numbers = axis_directions(grid), {name: i for i, name in enumerate(names)}
    rising = {d: 1 if spacing(a) > 0 else -1 for d, a in zip(directions, grid.axes, strict=True)}
    taken_from = {directions[i]: directions[old] for i, old in enumerate(move.order)}
    flipped = {directions[axis] for axis in move.flips}
    sources, signs = list(range(len(names))), [1] * len(names)
    for vector in vectors:
        # Whether each component is positive towards higher indices.
        forwards = {d: -sign if d in vector.backwards else sign for d, sign in rising.items()}
        turned = {
            new: forwards[new] * forwards[old] * (-1 if old in flipped else 1)
            for new, old in taken_from.items()
        }
        for along, name in vector.components.items():
            if name not in numbers:
                continue
            old = "".join(taken_from.get(d, d) for d in along)
            # A symmetric tensor may keep only one of xy and yx.
            partner = vector.components.get(old) or vector.components.get(old[::-1])
            if partner not in numbers:
                return None
            sign = math.prod(turned.get(d, 1) for d in along)
            sources[numbers[name]] = numbers[partner]
            signs[numbers[name]] = sign * move.handedness if vector.axial else sign
    return replace(move, sources=tuple(sources), signs=tuple(signs))
