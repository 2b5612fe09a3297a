"""The latitudes and longitudes of a grid's points, whichever coordinates of a file hold them."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

# Coordinates with this prefix place each sample on its own, and say nothing of the shared grid.
TILE = "tile_"
_NAME = r"(?:nav_|x|grid|geo|[tu])?(?:{})s?(?:_(?:\d+|rho|psi|[uvm]))?"
LATITUDE_NAME, LONGITUDE_NAME = _NAME.format("lat|latitude"), _NAME.format("lon|long|longitude")
# Two points are one if they are closer than this share of a cell, or than float32 can tell.
_SAME_POINT, _ROUNDING = 0.05, np.radians(4e-5)
# So many points on each side of the middle tell how two grids are staggered.
_WINDOW = 24


def is_latitude(name: Hashable, variable: xr.Variable) -> bool:
    return _is_angle(name, variable, LATITUDE_NAME, r"degrees?_?n(orth)?")


def is_longitude(name: Hashable, variable: xr.Variable) -> bool:
    return _is_angle(name, variable, LONGITUDE_NAME, r"degrees?_?e(ast)?")


def _is_angle(name: Hashable, variable: xr.Variable, names: str, units: str) -> bool:
    # A saved description has dots for the slashes of a path.
    leaf = re.split(r"[/.]", str(name))[-1].lower()
    stated = str(variable.attrs.get("units", "")).lower()
    return bool(re.fullmatch(names, leaf) or re.fullmatch(units, stated))


def band_areas(latitudes: np.ndarray) -> np.ndarray:
    """The relative areas of the bands around latitudes in radians, which lie along one axis."""
    centres = np.pad(latitudes.ravel(), 1, "reflect", reflect_type="odd")
    edges = np.clip((centres[1:] + centres[:-1]) / 2, -np.pi / 2, np.pi / 2)
    areas = abs(np.diff(np.sin(edges))) if latitudes.size > 1 else np.ones(1)
    return areas.reshape(latitudes.shape)


@dataclass(frozen=True, eq=False)
class Places:
    """Degrees north and east, as arrays that broadcast against a field.

    Attributes:
        names: The two coordinates that they come from.
        auxiliary: At least one of those is not the coordinate of an axis.
    """

    latitude: np.ndarray
    longitude: np.ndarray
    names: tuple[str, str]
    auxiliary: bool

    @classmethod
    def of(cls, coordinates: xr.Dataset, dims: tuple[str, ...]) -> "Places | None":
        """None unless the coordinates have both a latitude and a longitude along these axes."""
        found = []
        for is_wanted in (is_latitude, is_longitude):
            arrays = {
                str(name): values
                for name, array in coordinates.variables.items()
                if is_wanted(name, array) and not str(name).startswith(TILE)
                if (values := _on_axes(array, dims)) is not None
            }
            if not arrays:
                return None
            # The axes of a rotated grid may be called latitude too. Its map is the true one.
            name = min(arrays, key=lambda n: (-arrays[n].size, n not in dims, n))
            found.append((name, arrays[name]))
        (north, latitude), (east, longitude) = found
        # An idealised run has one place for all its points.
        uniform = all((values == values.flat[0]).all() for values in (latitude, longitude))
        if uniform or not (abs(latitude) <= 90).mean() > 0.25:
            return None
        return cls(latitude, longitude, (north, east), not {north, east} <= set(dims))

    def __str__(self) -> str:
        known = np.isfinite(self.points[0])
        north, east = (a[known] for a in np.broadcast_arrays(self.latitude, self.longitude))
        return (
            f"latitudes {north.min():g} to {north.max():g} and longitudes {east.min():g} to "
            f"{east.max():g}"
        )

    def equals(self, other: "Places") -> bool:
        pairs = ((self.latitude, other.latitude), (self.longitude, other.longitude))
        return all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)

    @property
    def shape(self) -> tuple[int, ...]:
        """It is 1 on an axis along which the place does not change, such as the vertical."""
        return np.broadcast_shapes(self.latitude.shape, self.longitude.shape)

    @property
    def points(self) -> np.ndarray:
        """Unit vectors [3, *shape], which are NaN where the file gives no place."""
        north, east = np.broadcast_arrays(self.latitude.astype(float), self.longitude)
        # NEMO leaves 0 or -1 in both coordinates over the land that it did not compute.
        blank = (north == east) & ((north == 0) | (north == -1))
        unknown = (blank & (blank.sum() > 2)) | ~(abs(north) <= 90.001) | ~(abs(east) <= 720)
        north, east = np.radians(np.where(unknown, np.nan, [north, east]))
        return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])

    @cached_property
    def tolerance(self) -> float:
        """The distance on the unit sphere within which two points are the same."""
        points = self.points
        sides = [np.linalg.norm(_tangents(points, axis), axis=0) for axis in self._axes]
        usual = [np.nanmedian(side) for side in sides if np.isfinite(side).any()]
        return float(_SAME_POINT * min(usual, default=0) + _ROUNDING)

    @cached_property
    def areas(self) -> np.ndarray | None:
        """Relative areas of the cells. None where the points do not span a surface."""
        if len(self._axes) != 2:
            return None
        for northward, eastward in (self._axes, self._axes[::-1]):
            rows = np.take(self.latitude, [0], eastward)
            meridians = np.take(self.longitude, [0], northward)
            if (self.latitude == rows).all() and (self.longitude == meridians).all():
                return band_areas(np.radians(rows.astype(float)))
        points = self.points
        across, along = (_tangents(points, axis) for axis in self._axes)
        areas = np.linalg.norm(np.cross(across, along, axis=0), axis=0)
        if not (areas > 0).any():
            return None
        return np.nan_to_num(areas / np.nanmean(areas), nan=1.0)

    def offsets_from(self, centres: "Places") -> np.ndarray | None:
        """How many cells these points lie past `centres` along each axis, to the nearest half.

        None unless the two are staggered parts of one grid.
        """
        if len(axes := self._axes) != 2 or centres._axes != axes:
            return None
        sides = np.minimum(self.shape, centres.shape)
        middle = tuple(slice(max(0, n // 2 - _WINDOW), min(n, n // 2 + _WINDOW)) for n in sides)
        ours, theirs = (places._within(middle).points for places in (self, centres))
        steps = np.stack([*(_tangents(theirs, axis) for axis in axes), ours - theirs], -1)
        steps = np.moveaxis(steps, 0, -2)[np.isfinite(steps).all((0, -1))]
        if not len(steps):
            return None
        found = np.zeros(len(sides))
        found[axes] = np.median(np.linalg.pinv(steps[..., :2]) @ steps[..., 2:], axis=0).ravel()
        halves = np.round(2 * found) / 2
        return halves if abs(found - halves).max() < 0.1 else None

    def _within(self, window: tuple[slice, ...]) -> "Places":
        north, east = np.broadcast_arrays(self.latitude, self.longitude)
        return replace(self, latitude=north[window], longitude=east[window])

    @property
    def _axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size > 1]


def _on_axes(array: xr.Variable, dims: tuple[str, ...]) -> np.ndarray | None:
    """Degrees, with an axis for each of `dims`. WRF repeats its map in every frame."""
    if array.dtype.kind not in "iuf" or not set(dims) & set(array.dims) or not array.size:
        return None
    array = array.to_base_variable()
    first, last = (array.isel({d: i for d in array.dims if d not in dims}) for i in (0, -1))
    if first.ndim < array.ndim and not first.equals(last):
        return None
    values = first.set_dims(dims).values
    return np.degrees(values) if str(array.attrs.get("units")).startswith("rad") else values


def _tangents(points: np.ndarray, axis: int) -> np.ndarray:
    """The step from cell to cell: centred, or one-sided beside an edge or an unknown place."""
    ahead = np.diff(points, axis=axis + 1, append=np.nan)
    behind = np.diff(points, axis=axis + 1, prepend=np.nan)
    return (np.fmin(ahead, behind) + np.fmax(ahead, behind)) / 2
