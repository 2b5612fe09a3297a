"""How a grid lies in a picture: north or height upwards, east to the right, with coordinates."""

from typing import Any

import numpy as np
import xarray as xr

from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.units import unit_conversion

# A picture shows no more points a side than this.
SHOWN_SIDE = 512
_LONGEST_LABEL = 32
_DEPTH_TO_WIDTH = {"z": 0, "y": 1, "x": 2}


def as_label(name: str, units: str = "") -> dict[str, Any]:
    """Matplotlib's keywords for a user's text, which must not be read as a formula."""
    text = f"{name} ({units})" if name and units else name or units
    text = "".join(c if c.isprintable() else " " for c in text)
    short = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
    return {"text": short, "parse_math": False}


class View:
    """Lines run across a picture. A grid without coordinates is shown as an image is.

    Attributes:
        order: The grid's axes from the slowest to the one that runs across.
        flipped: The axes whose last point comes first.
    """

    def __init__(self, grid: Grid, coordinates: xr.Dataset | None = None) -> None:
        self.grid, self.known = grid, {} if coordinates is None else coordinates.variables
        self.order, self.flipped = self._by_places() or self._by_axes()

    def flattened(self, field: np.ndarray) -> np.ndarray:
        """What is shown of a field or of its tokens: a line, or a plane with its top row first."""
        thinned = field[tuple(slice(None, None, _stride(size)) for size in field.shape)]
        upright = np.flip(thinned, tuple(self.flipped)).transpose(self.order)
        return _middle_slices(upright) if field.ndim == 3 else upright.copy()

    @property
    def aspect(self) -> float:
        """A picture's height over its width: true to the coordinates, unless that is extreme."""
        if self.grid.rank != 2:
            return 0.8 if self.grid.rank == 1 else 1.0
        up, across = (self.grid.axes[i] for i in self.order)
        ratios = [up.size / across.size]
        if up.values and across.values and (width := np.ptp(_values(across))):
            narrowing = np.cos(np.radians(np.mean(up.values))) if across.degrees else 1
            ratios.insert(0, np.ptp(up.values) / width / max(narrowing, 0.2))
        return float(next((r for r in ratios if 0.25 <= r <= 2), np.clip(ratios[-1], 0.25, 2)))

    def mark(self, axes: Any, left: bool = True, bottom: bool = True) -> None:
        """Puts the coordinates on a picture of a line or a plane, and numbers on those sides."""
        sides = ((axes.xaxis, bottom), (axes.yaxis, left))
        shown = self.order[::-1] if self.grid.rank < 3 else []
        for number, (side, labelled) in zip(shown, sides, strict=False):
            axis = self.grid.axes[number]
            places, values = self._ticks(number)
            kind = "x" if axis.degrees else "y" if self._is_latitude(number) else None
            side.set_ticks(places, [_tick_text(value, kind) * labelled for value in values])
            if labelled and not kind:
                side.label.set(**as_label(axis.name, self._attribute(axis, "units")), size=9)
        axes.tick_params(labelsize=8, length=2)

    def _ticks(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Round values, and where they lie among the picture's points, also on a stretched axis."""
        from matplotlib.ticker import MaxNLocator

        axis = self.grid.axes[number]
        values = _values(axis)[:: _stride(axis.size)][:: -1 if number in self.flipped else 1]
        on_globe = axis.degrees or self._is_latitude(number)
        steps = [1, 2, 3, 6, 9, 10] if on_globe and np.ptp(values) > 60 else [1, 2, 5, 10]
        rounds = MaxNLocator(4, steps=steps).tick_values(values.min(), values.max())
        ticks = np.array([tick for tick in rounds if values.min() <= tick <= values.max()])
        rising = np.argsort(values)
        return np.interp(ticks, values[rising], rising), ticks

    def _is_latitude(self, number: int) -> bool:
        latitudes = self.grid.angles("y")
        return latitudes is not None and latitudes.shape[number] > 1

    def _attribute(self, axis: Axis, name: str) -> str:
        return str(self.known[axis.name].attrs.get(name, "")) if axis.name in self.known else ""

    def _by_axes(self) -> tuple[list[int], list[int]]:
        axes, order = self.grid.axes, list(range(self.grid.rank))
        if all(axis.direction for axis in axes):
            order.sort(key=lambda i: _DEPTH_TO_WIDTH[axes[i].direction or ""])
        elif axes[0].direction == "x" or axes[-1].direction in ("y", "z"):
            order.reverse()
        rises = [bool(_values(axis)[-1] >= _values(axis)[0]) for axis in axes]
        flipped = [] if rises[order[-1]] else [order[-1]]
        for row in order[-2:-1]:
            is_image = axes[row].values is None and order == sorted(order)
            flipped += [row] * (rises[row] != (is_image or self._points_down(axes[row])))
        return order, flipped

    def _points_down(self, axis: Axis) -> bool:
        """CF's rule: the attribute `positive` says so, or the axis is a pressure."""
        units = self._attribute(axis, "units")
        is_pressure = len(units) > 1 and units.lower() != "none" and unit_conversion(units, "Pa")
        return self._attribute(axis, "positive").lower() == "down" or bool(is_pressure)

    def _by_places(self) -> tuple[list[int], list[int]] | None:
        """For a plane whose latitudes and longitudes are maps: the way that most of it faces."""
        places = self.grid.places
        if not (places and places.auxiliary and self.grid.rank == 2 and min(places.shape) > 1):
            return None
        north, east = (
            [np.nanmedian((np.diff(angles, axis=i) + 180) % 360 - 180) for i in (0, 1)]
            for angles in np.broadcast_arrays(places.latitude, places.longitude)
        )
        row = int(abs(north[1]) > abs(north[0]))
        return [row, 1 - row], [row] * int(north[row] > 0) + [1 - row] * int(east[1 - row] < 0)


def _stride(size: int) -> int:
    return -(-size // SHOWN_SIDE)


def _values(axis: Axis) -> np.ndarray:
    values = np.array(axis.values or range(axis.size), float)
    return np.unwrap(values, period=360) if axis.degrees else values


def _tick_text(value: float, kind: str | None) -> str:
    if kind is None:
        return f"{value + 0:g}"
    value = round((value + 180) % 360 - 180, 6)
    side = "" if value in (0, -180) else {"x": "EW", "y": "NS"}[kind][int(value < 0)]
    return f"{abs(value):g}°{side}"


def _middle_slices(volume: np.ndarray) -> np.ndarray:
    """Unfolded like a box, so that neighbouring slices share an axis."""
    (depth, height, width), gap = volume.shape, max(1, max(volume.shape) // 32)
    sheet = np.full((height + gap + depth, width + gap + depth), np.nan)
    sheet[:height, :width] = volume[depth // 2]
    sheet[:height, -depth:] = volume[:, :, width // 2].T
    sheet[-depth:, :width] = volume[:, height // 2]
    return sheet
