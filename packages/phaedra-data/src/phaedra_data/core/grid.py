"""The spatial axes of a source (a line, a plane or a volume), and how another's map onto them."""

from collections.abc import Iterator, Sequence
from dataclasses import InitVar, dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
import xarray as xr

from phaedra_data.core.errors import DataError
from phaedra_data.core.places import Places, band_areas

RANKS = {1: "line", 2: "plane", 3: "volume"}


@dataclass(frozen=True)
class Axis:
    """`direction` is "x", "y" or "z" where the name or attributes tell. `values` may be unknown."""

    name: str
    size: int
    direction: str | None = None
    periodic: bool = False
    values: tuple[float, ...] | None = None
    degrees: bool = False

    @property
    def stretch(self) -> float:
        """The widest spacing over the narrowest."""
        steps = abs(np.diff(self.values or ()))
        steps = np.minimum(steps, abs(360 - steps)) if self.degrees else steps
        return float(steps.max() / steps.min()) if steps.any() and steps.all() else 1.0

    def __str__(self) -> str:
        ends = f" from {self.values[0]:g} to {self.values[-1]:g}" if self.values else ""
        return f"{self.name} ({self.size}{ends})"


@dataclass(frozen=True)
class Orientation:
    """Turns fields [..., *grid] of one grid into those of another: reorder, flip, then roll.

    Axes are counted from the end. A step that changes nothing is empty, so `Orientation()` is the
    identity of every rank.
    """

    order: tuple[int, ...] = ()
    flips: tuple[int, ...] = ()
    rolls: tuple[int, ...] = ()

    def apply(self, fields: np.ndarray) -> np.ndarray:
        fields = np.flip(np.moveaxis(fields, self.order, sorted(self.order)), self.flips)
        return self._rolled(fields, 1)

    def undo(self, fields: np.ndarray) -> np.ndarray:
        fields = np.flip(self._rolled(fields, -1), self.flips)
        return np.moveaxis(fields, sorted(self.order), self.order)

    def _rolled(self, fields: np.ndarray, sign: int) -> np.ndarray:
        axes = tuple(range(-len(self.rolls), 0))
        return np.roll(fields, [sign * shift for shift in self.rolls], axes) if axes else fields


@dataclass(frozen=True)
class Grid:
    """`coordinates` may place the points on the globe. A description lends its own to its grid."""

    axes: tuple[Axis, ...]
    coordinates: InitVar[xr.Dataset | None] = None

    def __post_init__(self, coordinates: xr.Dataset | None) -> None:
        # They are no field of the grid, so they are neither compared nor saved with it.
        vars(self)["_coordinates"] = coordinates

    @cached_property
    def places(self) -> Places | None:
        """The latitudes and longitudes, from the axes or from maps of them. None off the globe."""
        coordinates = vars(self)["_coordinates"]
        return None if coordinates is None else Places.of(coordinates, self.dims)

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def periodic(self) -> tuple[bool, ...]:
        return tuple(axis.periodic for axis in self.axes)

    def angles(self, direction: str) -> np.ndarray | None:
        """The latitudes ("y") or longitudes ("x") in radians, to broadcast against a field."""
        on_sphere = any(axis.degrees for axis in self.axes)
        for dim, axis in enumerate(self.axes):
            northward = axis.direction == "y" or (axis.direction is None and self.rank == 2)
            latitude = on_sphere and northward and max(map(abs, axis.values or [np.inf])) <= 90
            if axis.degrees if direction == "x" else latitude and not axis.degrees:
                shape = [-1 if i == dim else 1 for i in range(self.rank)]
                return np.radians(axis.values or ()).reshape(shape)
        return None

    def cell_areas(self) -> np.ndarray | None:
        """Relative areas on the sphere, to broadcast against a field. None without latitudes."""
        if self.places and self.places.auxiliary:
            return self.places.areas
        return None if (latitudes := self.angles("y")) is None else band_areas(latitudes)

    def __str__(self) -> str:
        return " x ".join(map(str, self.axes))

    def counterparts(self, other: "Grid") -> list[int]:
        """Where `other` has each of these axes: by name, else by direction, else in order."""
        found: dict[int, int] = {}
        for alike in (_same_name, _same_direction, lambda a, b: True):
            for i, mine in enumerate(self.axes):
                free = (j for j in range(other.rank) if j not in found.values())
                j = next((j for j in free if alike(mine, other.axes[j])), None)
                if i not in found and j is not None:
                    found[i] = j
        return [found[i] for i in sorted(found)]

    def orient(self, other: "Grid", remedy: str) -> Orientation:
        """How `other`'s fields map onto this grid, by axis names and coordinates."""
        if other.rank != self.rank:
            raise DataError(
                f"The grids disagree: {other} is a {RANKS[other.rank]}, and {self} a "
                f"{RANKS[self.rank]}. Read data of that kind, with $rank.",
                rank=self.rank,
            )
        order, ours, theirs = self.counterparts(other), self.places, other.places
        if ours and theirs and (ours.auxiliary or theirs.auxiliary):
            if self == other and ours.equals(theirs):
                return Orientation()
            found = next(self._by_places(other, ours, theirs), None)
            where = f"{other} at {theirs}, and not {self} at {ours}"
        else:
            moves = [_move(mine, other.axes[j]) for mine, j in zip(self.axes, order, strict=True)]
            found = _orientation(order, list(filter(None, moves))) if all(moves) else None
            where = f"{other}, and not {self}"
        if found is None:
            raise DataError(f"The grids disagree: {where}. ").followed_by(remedy)
        return found

    def is_like(self, other: "Grid") -> bool:
        """Whether the two have the same points, in whatever order."""
        try:
            self.orient(other, "")
        except DataError:
            return False
        return True

    def _by_places(self, other: "Grid", ours: Places, theirs: Places) -> Iterator[Orientation]:
        """The orientations that bring each of `other`'s points to where this grid has one."""
        wanted, given = ours.points, theirs.points
        for order in permutations(self.counterparts(other)):
            pairs = [(mine, other.axes[j]) for mine, j in zip(self.axes, order, strict=True)]
            if tuple(theirs.shape[j] for j in order) != ours.shape:
                continue
            # An axis that the places do not run along, such as the vertical, goes by its values.
            choices = [
                [(False, 0), (True, 0)] if size > 1 else filter(None, [_move(*pair)])
                for size, pair in zip(ours.shape, pairs, strict=True)
            ]
            for moves in product(*choices):
                turned = _orientation(order, moves).apply(given)
                for shifts in _likely_shifts(wanted, turned):
                    rolled = [(flip, a + b) for (flip, a), b in zip(moves, shifts, strict=True)]
                    found = _orientation(order, rolled)
                    gaps = np.linalg.norm(found.apply(given) - wanted, axis=0)
                    if (gaps <= ours.tolerance).any() and not (gaps > ours.tolerance).any():
                        yield found


def _orientation(order: Sequence[int], moves: Sequence[tuple[bool, int]]) -> Orientation:
    rank, rolls = len(order), tuple(roll for _, roll in moves)
    return Orientation(
        order=() if list(order) == sorted(order) else tuple(j - rank for j in order),
        flips=tuple(i - rank for i, (flip, _) in enumerate(moves) if flip),
        rolls=rolls if any(rolls) else (),
    )


def _likely_shifts(wanted: np.ndarray, given: np.ndarray) -> Iterator[list[int]]:
    """No shift, and the one that pairs the points [3, *grid] nearest to the equator."""
    shape = wanted.shape[1:]
    yield [0] * len(shape)
    ours = np.unravel_index(np.nan_to_num(abs(wanted[2]), nan=2).argmin(), shape)
    nearness = np.tensordot(wanted[:, *ours], given, 1)
    theirs = np.unravel_index(np.nan_to_num(nearness, nan=-2).argmax(), shape)
    yield [int(a - b) for a, b in zip(ours, theirs, strict=True)]


def _same_name(a: Axis, b: Axis) -> bool:
    return a.name.lower() == b.name.lower()


def _same_direction(a: Axis, b: Axis) -> bool:
    return a.direction is not None and a.direction == b.direction


def _move(mine: Axis, theirs: Axis) -> tuple[bool, int] | None:
    """Whether to flip `theirs` and how far to roll it; None if no such move gives `mine`."""
    if mine.size != theirs.size:
        return None
    if mine.values is None or theirs.values is None:
        return False, 0
    wanted = np.array(mine.values)
    tolerance = 0.01 * np.ptp(wanted) / mine.size + 2e-7 * abs(wanted).max()

    def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return abs((a - b + 180) % 360 - 180) if mine.degrees else abs(a - b)

    for flip in (False, True):
        values = np.array(theirs.values[::-1] if flip else theirs.values)
        roll = -int(distance(values, wanted[0]).argmin())
        if distance(np.roll(values, roll), wanted).max() <= tolerance:
            return flip, roll
    return None
