"""A source: a description, and a way to read any one of its fields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from phaedra_data.core.angles import with_directions_of
from phaedra_data.core.description import DECLARED_STATISTICS, Channel, Description, Statistics
from phaedra_data.core.errors import DataError, RoutineRemark
from phaedra_data.core.names import find, listing
from phaedra_data.core.summary import summary_rows
from phaedra_data.core.units import Conversion, unit_conversion

# Takes a trajectory, a frame and a channel's name, and gives that field.
Read = Callable[[int, int, str], np.ndarray]
# NetCDF's default fill is 9.97e36, and files often do not declare it.
_DEFAULT_FILL = 9.96e36, 9.98e36
# Attributes whose numbers are in the variable's units.
_IN_UNITS = (*DECLARED_STATISTICS, "actual_range", "GRIB_units")


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """Fields are read when they are asked for, and come as floats [*grid] with NaN at the holes.

    Attributes:
        hole_value: The mask's value at the holes. None stands for anything above one half.
        stamp: The sizes and times of the files, to notice when they change.
        layout, notes, skipped: What `inspect` shows of how the files were understood.
        files: What it reads, with folders and patterns expanded.
        reader: Gives a field at the file's own points, which `field` brings to the grid.
        reopen: Opens the same files again, with the reading options that it is given changed.
    """

    description: Description
    reader: Read
    hole_value: float | None = None
    stamp: str = ""
    layout: str | None = None
    notes: tuple[str, ...] = ()
    skipped: dict[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    reopen: "Callable[..., Source] | None" = None

    def __repr__(self) -> str:
        rows = summary_rows(self.description) | {"layout": self.layout or ""}
        rows["skipped"] = listing(self.left_out, 6)
        lines = (f"  {label + ':':<14}{text}" for label, text in rows.items() if text)
        return "\n".join(["<Source>", *lines, *(f"  {note}" for note in self.notes)])

    @property
    def left_out(self) -> list[str]:
        """The skipped files and arrays that their owner may have expected to be read."""
        return [name for name, why in self.skipped.items() if not isinstance(why, RoutineRemark)]

    def in_units_of(self, other: Description, whose: str = "the model") -> "Source":
        """The same data, with the channels and parameters that `other` has too in its units."""
        description, reader = with_directions_of(other, self.description, self.reader)
        description = description.with_parameter_units_of(other, whose)
        if description is self.description:
            return self._converted(other, whose)
        return replace(self, description=description, reader=reader)._converted(other, whose)

    def _converted(self, other: Description, whose: str) -> "Source":
        variables, conversions = dict(self.description.variables), {}
        for wanted in other.channel_names:
            if (name := find(wanted, self.description.channel_names)) is None:
                continue
            given, units = self.description.units(name), other.units(wanted)
            if (conversion := unit_conversion(given, units)) is None:
                raise DataError(
                    f"{name} has the units {given}, which do not convert to those of {whose}, "
                    f"{units}. Give it in those units or, if the attribute is wrong, correct it."
                )
            if conversion.changes_values:
                variable = self._channels[name].variable
                attrs = {k: v for k, v in variables[variable].attrs.items() if k not in _IN_UNITS}
                variables[variable] = replace(variables[variable], attrs=attrs | {"units": units})
                conversions[variable] = conversion
        if not conversions:
            return self
        by_name = {
            c.name: conversions[c.variable]
            for c in self.description.channels
            if c.variable in conversions
        }
        channels = tuple(
            c.within(*sorted(by_name[c.name].apply(c.bounds))) if c.name in by_name else c
            for c in self.description.channels
        )
        description = replace(
            self.description, variables=variables, channels=channels, statistics={}
        )
        return replace(self, description=description, reader=_Converted(self.reader, by_name))

    def with_statistics(self, statistics: Statistics) -> "Source":
        return replace(self, description=self.description.with_statistics(statistics))

    @cached_property
    def _channels(self) -> dict[str, Channel]:
        return {c.name: c for c in (*self.description.channels, *self.description.masks)}

    def field(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        description, channel = self.description, self._channels[name]
        values = self.own_field(trajectory, frame, name)
        if points := description.own_points(channel.variable, trajectory):
            values = points.to_grid(description.grid)(values, description.is_categorical(channel))
        if description.regridding and description.masks and channel not in description.masks:
            values[self.masked(trajectory, frame, name)] = np.nan
        return values

    def own_field(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        """The field as the file has it: along a mesh's nodes or cells, or on its own grid."""
        description, channel = self.description, self._channels[name]
        if not 0 <= frame < description.lengths[trajectory]:
            raise IndexError(f"Trajectory {trajectory} has no frame {frame}.")
        dtype = description.variables[channel.variable].dtype
        values = as_floats(self.reader(trajectory, frame, name), dtype)
        points = description.own_points(channel.variable, trajectory)
        if description.masks and channel not in description.masks:
            mask = self._mask_for(channel)
            if description.own_points(mask.variable, trajectory) is points:
                values[self._holes(self.own_field(trajectory, frame, mask.name))] = np.nan
        if (infinite := np.isinf(values)).any():
            point = zip(
                (points or description).grid.dims,
                np.unravel_index(infinite.argmax(), values.shape),
                strict=True,
            )
            index = description.place(channel, trajectory, frame) | dict(point)
            place = ", ".join(f"{dim}={i}" for dim, i in index.items())
            raise DataError(
                f"{description.origins[trajectory]}: {name} is infinite at index ({place}). "
                "Replace it, with NaN if the point is missing, or leave it out with $select or "
                "$variables.",
                select=...,
                variables=...,
            )
        return values

    def masked(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        """True at the holes that the mask makes in a channel, such as land or a solid."""
        if not self.description.masks:
            return np.zeros(self.description.grid.size, bool)
        return self._holes(self.field(trajectory, frame, self._mask_for(self._channels[name]).name))

    def _holes(self, mask: np.ndarray) -> np.ndarray:
        return np.isnan(mask) | (mask > 0.5 if self.hole_value is None else mask == self.hole_value)

    def _mask_for(self, channel: Channel) -> Channel:
        """The mask at the same level. A field without levels takes the first."""
        masks = self.description.masks
        fits = (m for m in masks if all(channel.index.get(d, 0) == i for d, i in m.index.items()))
        return next(fits, masks[0])

    def frame(self, trajectory: int, frame: int) -> np.ndarray:
        """Every channel, [C, *grid]."""
        return np.stack(
            [self.field(trajectory, frame, name) for name in self.description.channel_names]
        )

    def frames(self) -> Iterator[tuple[int, int]]:
        """Every (trajectory, frame), in the order that reads fastest."""
        lengths = enumerate(self.description.lengths)
        return ((trajectory, frame) for trajectory, length in lengths for frame in range(length))


@dataclass
class _Converted:
    read: Read
    conversions: dict[str, Conversion]

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        values = self.read(trajectory, frame, name)
        conversion = self.conversions.get(name)
        return conversion.apply(as_floats(values, "float64")) if conversion else values


def as_floats(field: np.ndarray, dtype: str) -> np.ndarray:
    """A fresh array in native order, with NaN for the default fill."""
    values = np.array(field, dtype, order="C")
    if np.fmax.reduce(values, axis=None) > _DEFAULT_FILL[0]:
        values[(values > _DEFAULT_FILL[0]) & (values < _DEFAULT_FILL[1])] = np.nan
    return values
