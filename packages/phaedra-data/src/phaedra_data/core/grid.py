"""The two spatial axes of a source, and how another source's map onto them."""

from dataclasses import dataclass

import numpy as np

from phaedra_data.core.errors import DataError

MAX_SIDE = 16_384


@dataclass(frozen=True)
class Axis:
    """`direction` is "x" or "y" where the name or attributes tell. `values` may be unknown."""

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
    """Turns fields [..., H, W] of one grid into those of another: swap, then flip, then roll."""

    swap: bool = False
    flips: tuple[int, ...] = ()
    rolls: tuple[int, int] = (0, 0)

    def apply(self, fields: np.ndarray) -> np.ndarray:
        fields = np.flip(fields.swapaxes(-2, -1) if self.swap else fields, self.flips)
        return np.roll(fields, self.rolls, (-2, -1)) if any(self.rolls) else fields

    def undo(self, fields: np.ndarray) -> np.ndarray:
        fields = np.flip(np.roll(fields, [-shift for shift in self.rolls], (-2, -1)), self.flips)
        return fields.swapaxes(-2, -1) if self.swap else fields


@dataclass(frozen=True)
class Grid:
    axes: tuple[Axis, Axis]

    @property
    def dims(self) -> tuple[str, str]:
        return self.axes[0].name, self.axes[1].name

    @property
    def size(self) -> tuple[int, int]:
        return self.axes[0].size, self.axes[1].size

    @property
    def periodic(self) -> tuple[bool, bool]:
        return self.axes[0].periodic, self.axes[1].periodic

    def angles(self, direction: str) -> np.ndarray | None:
        """The latitudes ("y") or longitudes ("x") in radians, to broadcast against [H, W]."""
        for dim, (axis, other) in enumerate((self.axes, self.axes[::-1])):
            latitude = other.degrees and axis.values and max(map(abs, axis.values)) <= 90
            if axis.degrees if direction == "x" else latitude and not axis.degrees:
                return np.expand_dims(np.radians(axis.values or ()), 1 - dim)
        return None

    def cell_areas(self) -> np.ndarray | None:
        """Relative areas on the sphere, to broadcast against [H, W]. None without latitudes."""
        if (latitudes := self.angles("y")) is None:
            return None
        centres = np.pad(latitudes.ravel(), 1, "reflect", reflect_type="odd")
        edges = np.clip((centres[1:] + centres[:-1]) / 2, -np.pi / 2, np.pi / 2)
        areas = abs(np.diff(np.sin(edges))) if latitudes.size > 1 else np.ones(1)
        return areas.reshape(latitudes.shape)

    def __str__(self) -> str:
        return " x ".join(map(str, self.axes))

    def orient(self, other: "Grid", remedy: str) -> Orientation:
        """How `other`'s fields map onto this grid, by axis names and coordinates."""
        first, second = self.axes
        swap = any(map(_same_axis, (first, second), other.axes[::-1]))
        theirs = other.axes[::-1] if swap else other.axes
        moves = [_move(mine, axis) for mine, axis in zip(self.axes, theirs, strict=True)]
        if moves[0] is None or moves[1] is None:
            raise DataError(f"The grids disagree: {other}, and not {self}. {remedy}")
        flips = tuple(dim for dim, move in ((-2, moves[0]), (-1, moves[1])) if move[0])
        return Orientation(swap, flips, (moves[0][1], moves[1][1]))


def _same_axis(a: Axis, b: Axis) -> bool:
    return a.name.lower() == b.name.lower() or (
        a.direction is not None and a.direction == b.direction
    )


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
