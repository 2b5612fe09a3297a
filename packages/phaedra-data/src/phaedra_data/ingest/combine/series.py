"""Which files are one trajectory, in which order, and which of their frames are repeats."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from phaedra_data.core import times
from phaedra_data.core.errors import DataError, Remark
from phaedra_data.ingest.combine.agreement import have_same_points
from phaedra_data.ingest.combine.file_reader import PartReader
from phaedra_data.ingest.combine.runs import runs
from phaedra_data.ingest.contents import step_number
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.describe.timing import date_in_path, stated_time
from phaedra_data.ingest.formats import vtk
from phaedra_data.ingest.formats.block_cache import BlockCache

# Two files hold one state if they differ by less than this share of its deviation.
_SAME_STATE = 1e-3
_SHORTEST_DATE = 1800_01_01
_TIMED_BY_NAMES = Remark(
    "The times are the dates in the files' names. If the files are no series, pass $join.",
    join="samples",
)


class _Moment(NamedTuple):
    """The time of a single frame, the name for its axis, and what to say of where it is from."""

    dim: str
    value: xr.Variable
    notes: tuple[str, ...] = ()


class _Timed(NamedTuple):
    """A part as it was found, the same with a time axis, and its times if they are known."""

    found: Part
    part: Part
    times: np.ndarray | None

    @property
    def known(self) -> np.ndarray:
        return np.empty(0) if self.times is None else self.times


def trajectories(parts: Sequence[Part], how: str) -> list[list[Part]]:
    """The parts of each trajectory. Those of different members or forecasts never share one."""
    return [chain for run in runs(parts, by_start=how == "auto") for chain in _chains(run, how)]


def _chains(parts: Sequence[Part], how: str) -> list[list[Part]]:
    """All of the parts, those of each folder, or each alone."""
    apart = [[part] for part in parts]
    if len(parts) == 1 or (how == "auto" and any(part.contents.whole_runs for part in parts)):
        return apart
    timed = [_timed(p, moment) for p, moment in zip(parts, _moments(parts, how), strict=True)]
    if whole := _in_time_order(timed, how):
        return [whole]
    folders: dict[str, list[_Timed]] = defaultdict(list)
    for one in timed:
        folders[one.part.contents.folder].append(one)
    if 1 < len(folders) < len(parts):
        ordered = [_in_time_order(members, how) for members in folders.values()]
        if all(ordered):
            return [chain for chain in ordered if chain]
    if how != "time":
        return apart
    if any(part.description.samples != parts[0].description.samples for part in parts):
        raise DataError(
            "Files join in time only if all have the same samples. Use $join.", join="samples"
        )
    several_runs = len(folders) > 1 and all(len(members) > 1 for members in folders.values())
    return [[one.part for one in run] for run in (folders.values() if several_runs else [timed])]


def _moments(parts: Sequence[Part], how: str) -> Sequence[_Moment | None]:
    """Each single frame's time: what the files state, a date in their names, or a step there."""
    if any(max(part.description.lengths) > 1 for part in parts):
        return [None if p.description.time_dim else _stated(p) for p in parts]
    stated = [_stated(part) for part in parts]
    moments = [moment.value.values for moment in stated if moment]
    complete = len(moments) == len(parts)
    if complete and (times.is_calendar(moments[0]) or len({m.item() for m in moments}) > 1):
        return stated
    dates = [date_in_path(part.contents.origin) for part in parts]
    steps = [_step(part.contents.origin) for part in parts]
    # step_200011 is no month, and frame_20240601 is a day.
    counted = any(step is not None and step < _SHORTEST_DATE for step in steps)
    if None not in dates and len(set(dates)) > (len(set(steps)) if counted else 1):
        spans = np.diff(np.unique(times.as_numbers(np.array(dates))))
        # Samples may be named by when they were made, but not at even intervals.
        even = times.is_even(spans, times.usual_step(spans) or 0).mean() > 0.5
        if even or how == "time" or None not in steps:
            return [_Moment("time", xr.Variable((), date), (_TIMED_BY_NAMES,)) for date in dates]
    if complete or None in steps:
        return stated if complete else [None] * len(parts)
    return [_Moment("time", xr.Variable((), step)) for step in steps]


def _stated(part: Part) -> _Moment | None:
    dim, coordinate = part.description.time_dim, part.description.time_coordinate
    if dim and coordinate is not None:
        return _Moment(dim, coordinate.to_base_variable()[(0,) * coordinate.ndim])
    found = stated_time(part.contents.dataset)
    return found and _Moment(*found)


def _step(origin: str) -> float | None:
    path = Path(origin)
    if (number := vtk.dump_number(path)) is not None:
        return number
    return step_number(f"{path.parent.name}/{path.name}" if path.stem.isdigit() else path.name)


def _timed(found: Part, moment: _Moment | None) -> _Timed:
    contents, description = found.contents, found.description
    dim = description.time_dim or (moment.dim if moment else "time")
    coordinates = description.coordinates
    if moment is not None:
        value, contents = moment.value, replace(contents, notes=contents.notes + moment.notes)
        axis = xr.Variable(dim, value.values[None], value.attrs, value.encoding)
        coordinates = coordinates.drop_vars(dim, errors="ignore").assign_coords({dim: axis})
    elif not description.time_dim:
        coordinates = coordinates.drop_vars(dim, errors="ignore")
    timed = replace(description, time_dim=dim, coordinates=coordinates)
    timed = timed if description.time_dim else timed.with_axis(dim, after=description.samples)
    known = None if timed.time_coordinate is None else timed.times(0)
    return _Timed(found, Part(contents, timed), known)


def _in_time_order(parts: list[_Timed], how: str) -> list[Part] | None:
    """None unless the parts are one series. Where a restart repeats frames, its own are kept."""
    first = parts[0].part.description
    alike = ((p.part.description.samples, p.part.description.parameters) for p in parts)
    if any(p.times is None for p in parts) or any(
        a != (first.samples, first.parameters) for a in alike
    ):
        return None
    if len(parts) > 1 and len({p.known.min() for p in parts}) == 1:
        return None
    chain: list[_Timed] = []
    for later in sorted(parts, key=lambda p: (p.known.min(), -p.known.max())):
        slack = 1e-2 * (later.part.description.time_step or 0)
        if not chain or later.known.min() > chain[-1].known.max() + slack:
            chain.append(later)
            continue
        earlier = chain[-1]
        before = earlier.known < later.known.min() - slack
        goes_on = later.known.max() > earlier.known.max() + slack
        from_its_end = goes_on and (~before).sum() == 1
        if not (from_its_end or (how == "time" and before.any()) or _agree(earlier, later, slack)):
            if before.any() and earlier.part.contents.folder == later.part.contents.folder:
                raise _overlap(earlier.part, later.part)
            return None
        if goes_on:
            chain[-1:] = [_only(earlier, before), later] if before.any() else [later]
    return [one.part for one in chain]


def _agree(earlier: _Timed, later: _Timed, slack: float) -> bool:
    """Runs from one start are compared as late as they can be, and a restart where it begins."""
    same_start = later.known.min() <= earlier.known.min() + slack
    theirs = int(later.known.argmax() if same_start else later.known.argmin())
    ours = int(abs(earlier.known - later.known[theirs]).argmin())
    if abs(earlier.known[ours] - later.known[theirs]) > slack:
        return False
    grid = earlier.found.description
    if not have_same_points(earlier.found, later.found):
        return False
    read, other = (PartReader(one.found, grid, BlockCache()) for one in (earlier, later))
    for name in (channel.name for channel in grid.channels if not grid.is_static(channel)):
        a, b = (
            np.nan_to_num(v.astype(float)) for v in (read(0, ours, name), other(0, theirs, name))
        )
        if not abs(a - b).max() <= _SAME_STATE * a.std():
            return False
    return True


def _overlap(earlier: Part, later: Part) -> DataError:
    return DataError(
        f"{earlier.contents.origin} and {later.contents.origin} overlap in time, with different "
        "fields. If the second is a restart, pass $join, which keeps its frames. If they are "
        "separate runs, give that option the value samples.",
        join="time",
    )


def _only(timed: _Timed, kept: np.ndarray) -> _Timed:
    contents, old = timed.part.contents, timed.part.description
    frames = {old.time_dim: np.flatnonzero(kept)}
    lengths = (int(kept.sum()),) * len(old.lengths)
    contents = replace(contents, dataset=contents.dataset.isel(frames))
    note = "Some files repeat the last frames of the one before. The later file's are read."
    description = replace(old, lengths=lengths, coordinates=old.coordinates.isel(frames))
    part = Part(contents.noted(note), description)
    return _Timed(part, part, timed.known[kept])
