"""A direction is read as its sine and cosine, which do not jump at north, and written as itself."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phaedra_data.core.description import Angle, Channel, Description, Variable
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import find

_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"sin": np.sin, "cos": np.cos}
_TURNS = {
    r"(arc_?|angular_)?(deg(rees?)?\.?|°)([ _]*(t|true))?": 360.0,
    r"rad(ians?)?": 2 * math.pi,
}
_Read = Callable[[int, int, str], np.ndarray]
_Field = tuple[int, int, str, np.ndarray]


def full_turn(units: object) -> float | None:
    """In these units, if they are an angle's."""
    text = str(units).strip().lower()
    return next((turn for known, turn in _TURNS.items() if re.fullmatch(known, text)), None)


def as_angle(name: str, attrs: Mapping[str, Any], turn: float, signed: bool) -> Angle:
    labels = (str(attrs.get(key, "")) for key in ("units", "standard_name"))
    return Angle(name, "", -turn / 2 if signed else 0.0, turn, *labels)


def direction_names(description: Description) -> list[str]:
    """The directions of which it has both the sine and the cosine."""
    names = [v.angle.name for v in description.variables.values() if v.angle]
    return [name for name in dict.fromkeys(names) if names.count(name) == len(_PARTS)]


def split(
    description: Description, read: _Read, angles: Iterable[Angle]
) -> tuple[Description, _Read]:
    """Each of the directions `angles` becomes two variables, such as wdir_sin and wdir_cos."""
    wanted, variables, channels = {angle.name: angle for angle in angles}, {}, []
    if not wanted:
        return description, read
    for name, variable in description.variables.items():
        if name not in wanted:
            variables[name] = variable
            continue
        attrs = {k: v for k, v in variable.attrs.items() if k != "standard_name"} | {"units": "1"}
        for part in _PARTS:
            if (new := f"{name}_{part}") in description.variables:
                raise DataError(
                    f"The direction {name} is read as its sine and cosine, and the name {new} is "
                    "in use. Leave one of the two out with $variables, or pass $rename.",
                    variables=...,
                    rename={new: f"{new}e"},
                )
            variables[new] = replace(variable, attrs=attrs, angle=wanted[name]._replace(part=part))
    origins = {}
    for channel in description.channels:
        if channel.variable not in wanted:
            channels.append(channel)
            continue
        for part in _PARTS:
            name, variable_name = _part_name(channel.name, part), f"{channel.variable}_{part}"
            channels.append(Channel(name, variable_name, channel.index))
            origins[name] = channel.name, wanted[channel.variable]._replace(part=part)
    parts = replace(description, variables=variables, channels=tuple(channels), statistics={})
    return parts, _PartReader(read, origins)


@dataclass
class _PartReader:
    read: _Read
    origins: dict[str, tuple[str, Angle]]

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        if name not in self.origins:
            return self.read(trajectory, frame, name)
        origin, angle = self.origins[name]
        values = np.array(self.read(trajectory, frame, origin), float)
        # Fills and infinities stay as they are, for the source to deal with.
        usual = abs(values) < 1e30
        values[usual] = _PARTS[angle.part](values[usual] * (2 * math.pi / angle.turn))
        return values


class Rejoined:
    """Turns sines and cosines back into directions: all of them, or those `names`.

    Attributes:
        description: With each direction as its file had it.
    """

    def __init__(self, description: Description, names: Iterable[str] | None = None) -> None:
        wanted = set(direction_names(description) if names is None else names)
        self._given = {c.name: c for c in (*description.channels, *description.masks)}
        self._angles: dict[str, Angle] = {}
        self._whole: dict[str, str] = {}
        variables, channels = {}, {}
        for name, variable in description.variables.items():
            if variable.angle and variable.angle.name in wanted:
                name, variable = variable.angle.name, _as_direction(variable, variable.angle)
            variables[name] = variable
        for channel in description.channels:
            if (angle := description.variables[channel.variable].angle) and angle.name in wanted:
                head, at, level = channel.name.partition("@")
                name = self._whole[channel.name] = head.removesuffix(f"_{angle.part}") + at + level
                channel, self._angles[name] = Channel(name, angle.name, channel.index), angle
            channels[channel.name] = channel
        whole = replace(description, variables=variables, channels=tuple(channels.values()))
        self.description = whole if wanted else description

    def values(self, name: str, read: Callable[[Channel], np.ndarray]) -> np.ndarray:
        """The values of the channel `name`, from a function that reads the given channels."""
        if (angle := self._angles.get(name)) is None:
            return read(self._given[name])
        sine, cosine = (read(self._given[_part_name(name, part)]) for part in _PARTS)
        values = np.arctan2(sine, cosine) * (angle.turn / (2 * math.pi))
        return np.asarray((values - angle.start) % angle.turn + angle.start)

    def fields(self, given: Iterable[_Field]) -> Iterator[_Field]:
        """Holds back a sine or a cosine until the other one has come."""
        waiting: dict[tuple[int, int, str], dict[str, np.ndarray]] = {}
        for trajectory, frame, name, values in given:
            if name not in self._whole:
                yield trajectory, frame, name, values
                continue
            place = trajectory, frame, self._whole[name]
            waiting.setdefault(place, {})[name] = np.array(values)
            if len(waiting[place]) == len(_PARTS):
                yield *place, self._of_parts(place[2], waiting.pop(place))

    def _of_parts(self, name: str, parts: dict[str, np.ndarray]) -> np.ndarray:
        return self.values(name, lambda channel: parts[channel.name])


@dataclass
class _DirectionReader:
    read: _Read
    rejoined: Rejoined

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        return self.rejoined.values(name, lambda part: self.read(trajectory, frame, part.name))


def with_directions_of(
    other: Description, description: Description, read: _Read
) -> tuple[Description, _Read]:
    """Reads a variable as a sine and a cosine just where `other` does, as a model needs it."""
    if plain := [name for name in direction_names(description) if _named(name, other)]:
        rejoined = Rejoined(description, plain)
        description, read = rejoined.description, _DirectionReader(read, rejoined)
    angles = {}
    for theirs in (variable.angle for variable in other.variables.values() if variable.angle):
        if name := _named(theirs.name, description):
            attrs = description.variables[name].attrs
            turn = full_turn(attrs.get("units")) or theirs.turn
            angles[name] = as_angle(name, attrs, turn, signed=theirs.start < 0)
    return split(description, read, angles.values())


def directions_as_in(other: Description, description: Description) -> Description:
    """The description that `with_directions_of` gives."""
    return with_directions_of(other, description, lambda *_: np.empty(0))[0]


def _named(name: str, description: Description) -> str | None:
    return find(name, description.variables)


def _part_name(channel: str, part: str) -> str:
    head, at, level = channel.partition("@")
    return f"{head}_{part}{at}{level}"


def _as_direction(variable: Variable, angle: Angle) -> Variable:
    labels = {"units": angle.units, "standard_name": angle.standard_name}
    attrs = {key: value for key, value in variable.attrs.items() if key not in labels}
    return replace(variable, attrs=attrs | {k: v for k, v in labels.items() if v}, angle=None)
