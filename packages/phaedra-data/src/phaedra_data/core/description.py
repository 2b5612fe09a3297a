"""The one description of a source that travels with its arrays."""

import hashlib
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from phaedra_data.core import times
from phaedra_data.core.attributes import plain, storable
from phaedra_data.core.boundaries import Basis
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import Axis, Grid, Orientation
from phaedra_data.core.names import find, listing
from phaedra_data.core.projections import grid_mapping_name, same_projection
from phaedra_data.core.regridding.points import Points, Regridding, is_categorical
from phaedra_data.core.regridding.storage import load_regridding, save_regridding
from phaedra_data.core.units import unit_conversion

DESCRIPTION_FILE, COORDINATES_FILE = "description.json", "coordinates.nc"
# The coordinate [sample, time] that holds the times where trajectories do not share them.
OWN_TIMES = "trajectory_time"
# The coordinate [time] that holds each frame's split, where a dataset divides one series.
FRAME_SPLITS = "frame_split"
# The attribute that gives a component its name by position, as lists of statistics go: velocity@0.
POSITIONAL_NAME = "component"
# The attributes in which a variable may bring its own statistics.
DECLARED_STATISTICS = ("global_mean", "global_std")
# The keys that descriptions of formats 1 and 2 lack.
_ADDED_IN_FORMAT_3 = ("limits", "angle", "boundaries", "vectors")


class Moments(NamedTuple):
    mean: float
    std: float


Statistics = Mapping[str, Moments]
_OF_A_SINE = Moments(0.0, math.sqrt(0.5))


class Span(NamedTuple):
    """Frames `start` up to `stop` of a trajectory, under one of the grid's symmetries."""

    trajectory: int
    start: int
    stop: int
    symmetry: int = 0


class Angle(NamedTuple):
    """Marks a variable as the `part` ("sin" or "cos") of the direction called `name`.

    The direction's values run over one `turn` from `start`, in its `units`.
    """

    name: str
    part: str
    start: float
    turn: float
    units: str
    standard_name: str


@dataclass(frozen=True)
class Vector:
    """Channels that mirroring turns into each other: a vector, a tensor or a pseudo-scalar.

    Attributes:
        components: The channel for each direction, such as "x" or "xy". A pseudo-scalar's is "".
        basis: What says so: "option", "file" or "data". "name" means that nothing settles it.
        axial: It changes sign once more in a mirror, as vorticity does.
        backwards: The directions in which a component is positive where the coordinate falls.
    """

    components: Mapping[str, str]
    basis: str
    axial: bool = False
    backwards: str = ""


@dataclass(frozen=True)
class Variable:
    """An array as the file has it. `dtype` is the float type that it is read and written in."""

    dims: tuple[str, ...]
    dtype: str = "float32"
    attrs: dict[str, Any] = field(default_factory=dict)
    angle: Angle | None = None


@dataclass(frozen=True)
class Channel:
    """One field of every frame: a variable at one `index` of its levels or components.

    `non_negative` and `limits` hold what is declared of its values, and `bounds` joins the two.
    """

    name: str
    variable: str
    index: Mapping[str, int] = field(default_factory=dict)
    non_negative: bool = False
    limits: tuple[float | None, float | None] = (None, None)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that it can have. Without a limit, that is infinite."""
        low, high = self.limits
        least = max(-math.inf if low is None else low, 0.0 if self.non_negative else -math.inf)
        return float(least), math.inf if high is None else float(high)

    def within(self, low: float, high: float) -> "Channel":
        """The same channel with these `bounds`."""
        non_negative = self.non_negative and low >= 0
        implied = low == -math.inf or (non_negative and low == 0)
        limits = None if implied else float(low), None if high == math.inf else float(high)
        return replace(self, non_negative=non_negative, limits=limits)


@dataclass(frozen=True, eq=False)
class Description:
    """Trajectories of frames of channels on one grid.

    Attributes:
        samples: The axes that count trajectories, with their sizes, the slowest first.
        time_dim: The axis that counts frames. None for steady data, whose trajectories have one.
        lengths, origins: For each trajectory, its frames and the name of its (first) file.
        coordinates: Every coordinate and attribute that is written back beside the fields.
        masks: The channels of the mask variable, which are kept exactly and have no tokens.
        parameters: Each named scalar's value for each trajectory.
        own_splits: Each trajectory's split, where the dataset defines one.
        statistics: Each channel's training statistics, once they are known.
        boundaries: For each axis of the grid, how it is known whether it is periodic.
        vectors: The channels that are no scalars. None where that was never looked into.
        regridding: The meshes or other grids that the files have, if the fields were regridded.
    """

    variables: Mapping[str, Variable]
    channels: tuple[Channel, ...]
    grid: Grid
    samples: Mapping[str, int]
    time_dim: str | None
    lengths: tuple[int, ...]
    origins: tuple[str, ...]
    coordinates: xr.Dataset
    masks: tuple[Channel, ...] = ()
    parameters: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    own_splits: tuple[str, ...] | None = None
    statistics: Statistics = field(default_factory=dict)
    boundaries: Mapping[str, Basis] = field(default_factory=dict)
    vectors: tuple[Vector, ...] | None = None
    regridding: Regridding | None = None

    def __post_init__(self) -> None:
        # The grid finds its latitudes and longitudes among the coordinates.
        object.__setattr__(self, "grid", Grid(self.grid.axes, self.coordinates))

    @property
    def channel_names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def frame_points(self) -> int:
        return len(self.channels) * math.prod(self.grid.size)

    @property
    def has_own_split(self) -> bool:
        return bool(self.own_splits) or FRAME_SPLITS in self.coordinates.variables

    @property
    def found_periodic(self) -> list[str]:
        """The axes that nothing declares periodic, and along which the values wrap around."""
        axes = self.grid.axes
        return [a.name for a in axes if a.periodic and self.boundaries.get(a.name) == "data"]

    @property
    def projection(self) -> Mapping[str, Any]:
        """The attributes of the fields' CF grid mapping, which may be none."""
        links = (grid_mapping_name(variable.attrs) for variable in self.variables.values())
        known = self.coordinates.variables
        return next((known[name].attrs for name in links if name in known), {})

    def units(self, name: str) -> str:
        """Of the channel `name`; empty where the file states none."""
        variable = next(channel.variable for channel in self.channels if channel.name == name)
        return str(self.variables[variable].attrs.get("units", ""))

    @property
    def returns_to_own_points(self) -> bool:
        """True if results are written on the files' mesh or stretched grid."""
        return bool(self.regridding and self.regridding.returns)

    def own_points(self, variable: str, trajectory: int) -> Points | None:
        """Where the file has the variable's values. None if that is on the grid."""
        angle, known = self.variables[variable].angle, self.regridding
        each = known and known.points.get(angle.name if angle else variable)
        return each[trajectory] if each else None

    def is_categorical(self, channel: Channel) -> bool:
        """True for a mask or a map of classes, whose values must not be mixed."""
        return channel in self.masks or is_categorical(self.variables[channel.variable].attrs)

    def at_own_points(self, channel: Channel, trajectory: int, values: np.ndarray) -> np.ndarray:
        """Brings a field from the grid back to the file's points."""
        if (points := self.own_points(channel.variable, trajectory)) is None:
            return values
        mapped = points.from_grid(self.grid)(values, self.is_categorical(channel))
        return mapped.clip(*channel.bounds)

    def is_static(self, channel: Channel) -> bool:
        """True for a channel that stays as it is while others change in time."""
        return (
            self.time_dim is not None and self.time_dim not in self.variables[channel.variable].dims
        )

    def place(self, channel: Channel, trajectory: int, frame: int) -> dict[str, int]:
        """Where a field lies in its variable, from the slowest axis to change to the fastest."""
        sample = np.unravel_index(trajectory, tuple(self.samples.values()) or (1,))
        index: list[Any] = [
            *zip(self.samples, sample, strict=False),
            (self.time_dim, frame),
            *channel.index.items(),
        ]
        return {
            dim: int(i) for dim, i in index if dim in self.variables[channel.variable].dims and dim
        }

    @cached_property
    def time_coordinate(self) -> xr.Variable | None:
        known = self.coordinates.variables
        found = known.get(OWN_TIMES, known.get(self.time_dim))
        usable = found is not None and (
            found.dtype.kind in "iufMm" or times.is_calendar(found.values)
        )
        return found if usable else None

    @cached_property
    def _time_table(self) -> np.ndarray:
        """[trajectories or 1, frames]."""
        if (coordinate := self.time_coordinate) is None:
            return np.arange(max(self.lengths), dtype=float)[None]
        values = coordinate.transpose(..., self.time_dim).values
        return times.as_numbers(values, coordinate.attrs.get("units")).reshape(-1, values.shape[-1])

    def times(self, trajectory: int) -> np.ndarray:
        """In seconds where the unit is known. Frames without times are numbered."""
        return self._time_table[trajectory % len(self._time_table), : self.lengths[trajectory]]

    @cached_property
    def time_step(self) -> float | None:
        """The usual time between frames, or None where the source does not say."""
        known = self.time_coordinate is not None
        steps = np.diff(self._time_table).ravel()
        return times.usual_step(steps, self._time_rounding) if known else None

    @cached_property
    def _time_rounding(self) -> float:
        if (coordinate := self.time_coordinate) is None:
            return 0.0
        unit = times.unit_seconds(coordinate.attrs.get("units"))
        return unit * times.float32_rounding(coordinate.values)

    def breaks(self, trajectory: int) -> list[int]:
        """The frames that do not follow the one before by one time step."""
        steps = np.diff(self.times(trajectory))
        even = times.is_even(steps, self.time_step or 1.0, self._time_rounding)
        return (np.flatnonzero(~even) + 1).tolist()

    def with_statistics(self, statistics: Statistics) -> "Description":
        chosen = {}
        for channel in self.channels:
            name, listed = channel.name, self.variables[channel.variable].attrs.get(POSITIONAL_NAME)
            known = listed if str(listed) in statistics else find(name, statistics)
            if known is None and self.variables[channel.variable].angle:
                chosen[name] = _OF_A_SINE
                continue
            if known is None:
                raise DataError(
                    f"The statistics lack {name!r}; they cover {listing(statistics)}. "
                    "Add it, leave it out with $variables, or match the names with $rename.",
                    variables=...,
                    rename=...,
                )
            chosen[name] = statistics[known]
        return replace(self, statistics=chosen)

    def with_parameter_units_of(self, other: "Description", whose: str) -> "Description":
        """The parameters that `other` has too, in the units that they have there."""
        parameters, coordinates = dict(self.parameters), self.coordinates.copy()
        for name, values in self.parameters.items():
            ours, theirs = (find(name, map(str, d.coordinates.variables)) for d in (self, other))
            if ours is None or theirs is None:
                continue
            array = coordinates.variables[ours]
            given, units = (v.attrs.get("units", "") for v in (array, other.coordinates[theirs]))
            if (conversion := unit_conversion(given, units)) is None:
                raise DataError(
                    f"{name} has the units {given}, which do not convert to those of {whose}, "
                    f"{units}. Give it in those units or, if the attribute is wrong, correct it."
                )
            if conversion.changes_values:
                # Rounding would put the ends of a model's range just outside it.
                parameters[name] = tuple(float(f"{v:.14g}") for v in conversion.apply(values))
                attrs = array.attrs | {"units": units}
                coordinates[ours] = array.dims, conversion.apply(array.values), attrs
        if parameters == self.parameters:
            return self
        return replace(self, parameters=parameters, coordinates=coordinates)

    def align(self, other: "Description", whose: str) -> tuple[list[str], Orientation]:
        """`other`'s name for each of these channels, and how its fields map onto this grid."""
        found = {name: find(name, other.channel_names) for name in self.channel_names}
        if lacking := [name for name, match in found.items() if match is None]:
            raise DataError(
                f"{whose} lacks {listing(lacking)}; it has {listing(other.channel_names)}. "
                "Add what is missing, or match the names with $rename.",
                rename=...,
            )
        if not same_projection(self.projection, other.projection):
            raise DataError(f"{whose} is in another map projection. Reproject it first.")
        orientation = self.grid.orient(other.grid, f"Regrid {whose[0].lower()}{whose[1:]} first.")
        return [match for match in found.values() if match], orientation

    def only(self, names: Collection[str]) -> "Description":
        """Just these channels, on level axes that hold no others."""
        kept = [channel for channel in self.channels if channel.name in names]
        dims = {dim for channel in kept for dim in channel.index}
        used = {dim: sorted({c.index[dim] for c in kept if dim in c.index}) for dim in dims}
        channels = (
            replace(c, index={d: used[d].index(i) for d, i in c.index.items()}) for c in kept
        )
        return replace(
            self,
            variables={channel.variable: self.variables[channel.variable] for channel in kept},
            channels=tuple(channels),
            masks=(),
            coordinates=self.coordinates.isel(used, missing_dims="ignore"),
        )

    def first_frames(self, count: int) -> "Description":
        """The start of the first trajectory, without masks."""
        kept = {dim: slice(1) for dim in self.samples} | {self.time_dim or "": slice(count)}
        return replace(
            self,
            samples=dict.fromkeys(self.samples, 1),
            lengths=(min(count, max(self.lengths)),),
            origins=self.origins[:1],
            coordinates=self.coordinates.isel(kept, missing_dims="ignore"),
            masks=(),
            parameters={name: values[:1] for name, values in self.parameters.items()},
            own_splits=None,
            regridding=None,
        )

    def with_axis(
        self, dim: str, after: Collection[str] = (), but: Collection[str] = ()
    ) -> "Description":
        """Every variable `but` those named gains the axis `dim`, behind any of the axes `after`."""
        variables = dict(self.variables)
        for name, old in self.variables.items():
            if name in but:
                continue
            at = max((i + 1 for i, d in enumerate(old.dims) if d in after), default=0)
            dims = old.dims if dim in old.dims else (*old.dims[:at], dim, *old.dims[at:])
            variables[name] = replace(old, dims=dims)
        return replace(self, variables=variables)

    def _to_json(self, without: Collection[str] = ()) -> str:
        record = asdict(
            replace(self, coordinates=xr.Dataset(), regridding=None),
            dict_factory=lambda pairs: {key: value for key, value in pairs if key not in without},
        )
        del record["coordinates"], record["regridding"]
        return json.dumps(plain(record))

    def digest(self) -> str:
        """Differs between descriptions of other variables, grids, trajectories or times."""
        # Checkpoints hold this digest, so it covers only what every format has.
        found = self.found_periodic
        axes = tuple(replace(a, periodic=False) if a.name in found else a for a in self.grid.axes)
        text = replace(self, grid=Grid(axes))._to_json(_ADDED_IN_FORMAT_3)
        return hashlib.sha256(text.encode() + self._time_table.tobytes()).hexdigest()

    def save(self, folder: Path) -> None:
        (folder / DESCRIPTION_FILE).write_text(self._to_json())
        storable(self.coordinates).to_netcdf(folder / COORDINATES_FILE, engine="netcdf4")
        if self.regridding and self.regridding.returns:
            save_regridding(self.regridding, self.grid, folder / COORDINATES_FILE)

    @classmethod
    def load(cls, folder: Path) -> "Description":
        file = folder / DESCRIPTION_FILE
        try:
            record = json.loads(file.read_bytes())
            file = folder / COORDINATES_FILE
            coordinates = xr.load_dataset(file, engine="netcdf4", decode_times=False)
        except (OSError, ValueError) as error:
            raise DataError(f"{file} is missing or damaged ({error}). Copy it again.") from error
        try:
            found = cls._from_record(record | {"regridding": None}, coordinates)
            return replace(found, regridding=load_regridding(found.grid, file))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(
                f"{folder / DESCRIPTION_FILE} is damaged ({cause}). Copy it again."
            ) from error

    @classmethod
    def _from_record(cls, record: dict[str, Any], coordinates: xr.Dataset) -> "Description":
        # No default stands in for a lost key: an axis would stop being periodic, in silence.
        older = not record.keys() & _ADDED_IN_FORMAT_3
        whole = partial(_whole, optional=_ADDED_IN_FORMAT_3 if older else ())
        variables = {n: Variable(**whole(Variable, v)) for n, v in record["variables"].items()}
        parsed: dict[str, Any] = {
            "variables": {
                n: replace(v, angle=v.angle and Angle(*v.angle)) for n, v in variables.items()
            },
            "grid": Grid(tuple(Axis(**whole(Axis, axis)) for axis in record["grid"]["axes"])),
            "coordinates": times.with_dates(coordinates),
            "parameters": _tuples(record["parameters"]),
            "statistics": {name: Moments(*pair) for name, pair in record["statistics"].items()},
        }
        for key in ("channels", "masks"):
            parsed[key] = tuple(Channel(**whole(Channel, channel)) for channel in record[key])
        if record.get("vectors") is not None:
            parsed["vectors"] = tuple(Vector(**whole(Vector, one)) for one in record["vectors"])
        used = {channel.variable for channel in (*parsed["channels"], *parsed["masks"])}
        if lacking := used - set(parsed["variables"]):
            raise KeyError(min(lacking))
        if parsed["statistics"] and (
            lacking := {channel.name for channel in parsed["channels"]} - set(parsed["statistics"])
        ):
            raise KeyError(min(lacking))
        return cls(**whole(cls, record | parsed))


def _whole(kind: type, record: dict[str, Any], optional: Collection[str]) -> dict[str, Any]:
    needed = (member.name for member in fields(kind) if member.name not in optional)
    return _tuples(record | {name: record[name] for name in needed})


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
    }
