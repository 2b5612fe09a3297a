"""Checks that token stores can train a surrogate, and lays each one out as a sequence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import torch

from phaedra_ar import SequenceLayout
from phaedra_data import DataError, Description, TokenStore
from phaedra_data.core.calendar_fields import CLOCKS, valid_times, year_seconds
from phaedra_data.core.forcings import forcing_names
from phaedra_data.core.grid import Orientation
from phaedra_data.core.names import find, require
from phaedra_data.sampling.splits import frames_of
from phaedra_data.store.manifest import Row
from phaedra_stack.conditioning.forcings import Forcings
from phaedra_stack.conditioning.parameters import (
    CHANGE,
    FORCING,
    FROM_DATES,
    HOLES,
    LAST_LEAD,
    LEAD,
    SOURCE,
    TREND,
    ParameterRange,
    clock_names,
    source_scalars,
)
from phaedra_stack.errors import UsageError
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.tasks import TASKS, Task
from phaedra_tokenizer import PhaedraTokenizer

# With a greater share of uneven steps, the model is told each step's length. Fewer are gaps.
UNEVEN_SHARE = 0.1
# In usual steps. A longer one is a gap in any case.
LONGEST_STEP = 8
# A forcing's change is told too, if it is over this share of half its range. That of a smoother one
# would only be a second slow curve, and mislead beyond the training range.
ROUGH_FORCING = 0.1


@dataclass(frozen=True)
class LaidOutStore:
    store: TokenStore
    trained: TrainedSource

    @cached_property
    def order(self) -> list[int]:
        """Where the store has each of the layout's variables."""
        names = self.store.description.channel_names
        return [names.index(name) for name in self.trained.layout.variables]

    @cached_property
    def forcings(self) -> Forcings:
        known = self.store.description
        return Forcings(self.trained.layout.parameters, known, known)

    def sites(self, rows: Sequence[Row]) -> torch.Tensor:
        """The rows' ids, [T, *token grid, C, streams]."""
        names = self.trained.layout.streams
        ids = np.array(
            [[row.streams[name][self.order] for name in names] for row in rows], np.int64
        )
        return torch.from_numpy(ids).movedim((1, 2), (-1, -2))

    def conditions(
        self, places: Sequence[tuple[int, int]], holes: np.ndarray | None = None
    ) -> torch.Tensor:
        """The network's `parameters` for the prediction of each trajectory's frame."""
        trained, known = self.trained, self.store.description
        values = [[known.parameters[name][run] for name in trained.parameters] for run, _ in places]
        time = gaps = None
        if trained.has_clock:
            time = np.array([valid_times(known, run)[frame] for run, frame in places])
        if trained.takes_any_step:
            count = min(2, trained.context)
            gaps = np.array([np.diff(known.times(run)[f - count : f + 1]) for run, f in places])
        return trained.conditions(
            np.hstack([values, self.forcings.at(places)]),
            time,
            gaps,
            None if holes is None else holes[None],
        )


@dataclass(frozen=True)
class Request:
    """What decides the layouts.

    Attributes:
        earlier: The ranges of the model that is fine-tuned, if any.
        drafts: The model reads decoded fields. One that reads ids is also told each source's
            statistics and its holes.
        coarse_to_fine: It is the GPT in its present version.
    """

    tokenizer: PhaedraTokenizer
    given: Sequence[str]
    earlier: Mapping[str, ParameterRange]
    context: int = 1
    task: Task = TASKS["forecast"]
    drafts: bool = True
    coarse_to_fine: bool = False


def lay_out(stores: Sequence[TokenStore], request: Request) -> list[LaidOutStore]:
    for pair in combinations(stores, 2):
        _check_alike(*pair)
    known = [n for s in stores for n in (*s.description.variables, *s.description.channel_names)]
    parameters = [name for store in stores for name in store.description.parameters]
    series = [name for store in stores for name in forcing_names(store.description)]
    names = {_given_name(typed, [*known, *series], parameters) for typed in request.given}
    asked, scalars = names - set(parameters), [source_scalars(s.description) for s in stores]
    told_of_sources = not request.drafts and (
        any(one != scalars[0] for one in scalars)
        or any(name.startswith(SOURCE) for name in request.earlier)
    )
    values: dict[str, list[float]] = defaultdict(list)
    layouts, kinds = [], dict[str, int]()
    for store, of_source in zip(stores, scalars, strict=True):
        trained_on = [span.trajectory for span in store.manifest.splits["train"]] or [0]
        for name, each in store.description.parameters.items():
            values[name] += [each[trajectory] for trajectory in trained_on]
        conditions = {name: [value] for name, value in of_source.items() if told_of_sources}
        conditions |= _leads(store, request) | _forcings(store, asked - set(known), request)
        for name, seen in conditions.items():
            values[name] += seen
        extra = [
            *conditions,
            *_site_fields(store, (asked - {*known, *series}) & {*CLOCKS}, request),
        ]
        # Stores that a model cannot tell apart are one source.
        kind = repr(
            (store.description.grid, of_source, sorted(store.description.parameters), extra)
        )
        layouts.append(_layout(store, request, asked, extra, kinds.setdefault(kind, len(kinds))))
    ranges = {n: ParameterRange.of(seen, request.earlier.get(n)) for n, seen in values.items()}
    return [
        LaidOutStore(store, TrainedSource(store.description, layout, request.context, ranges))
        for store, layout in zip(stores, layouts, strict=True)
    ]


def _given_name(typed: str, variables: list[str], parameters: list[str]) -> str:
    """A parameter may be named too, though it is given in any case."""
    known = dict.fromkeys([*variables, *parameters])
    return (
        find(typed, known)
        or clock_named(typed)
        or require(typed, [*known, *FROM_DATES], "variable")
    )


def clock_named(typed: str) -> str | None:
    return find(typed.replace("-", "_").replace(" ", "_"), FROM_DATES)


def _forcings(store: TokenStore, asked: set[str], request: Request) -> dict[str, list[float]]:
    """The ends of each forcing's range in the training frames, and of the dates' for a trend."""
    description, ends = store.description, dict[str, list[float]]()
    runs, frames = np.transpose([*frames_of(store.manifest.splits["train"])] or [(0, 0)])
    own = set(forcing_names(description))
    for name in sorted(asked - (set(FROM_DATES) - own)):
        forcing = Forcings([FORCING + name], description, description)
        values = forcing.at(list(zip(runs, frames, strict=True)))
        ends[FORCING + name] = [float(values.min()), float(values.max())]
        half, changes = float(np.ptp(values)) / 2, np.diff(values[:, 0])[np.diff(frames) == 1]
        if request.task.in_time and np.sqrt(np.mean(changes**2)) > ROUGH_FORCING * half:
            ends[FORCING + name + CHANGE] = [-half, half]
    if "trend" in asked - own:
        dates = np.concatenate([valid_times(description, i)[frames[runs == i]] for i in set(runs)])
        ends[TREND] = [float(dates.min()), float(dates.max())]
    return ends


def _site_fields(store: TokenStore, clocks: set[str], request: Request) -> list[str]:
    if clocks:
        year_seconds(store.description)
        if any(span.symmetry for span in store.manifest.splits["train"]):
            raise UsageError(
                f"Mirrored fields have no local time. Encode {store.path} without $augment.",
                augment=...,
            )
    has_holes = not request.drafts and store.row(0, 0).holes is not None
    return [*clock_names(store.description, clocks), *[HOLES] * has_holes]


def _layout(
    store: TokenStore, request: Request, asked: set[str], conditions: list[str], source: int
) -> SequenceLayout:
    description, tokenizer = store.description, request.tokenizer
    grid, names = tokenizer.token_grid(description.grid.size), description.channel_names
    if len({stream.grid for stream in store.manifest.streams.values()}) > 1:
        raise UsageError(
            f"The streams of {store.path} lie on several grids, and a surrogate interleaves them "
            "site by site. Encode with a tokenizer of one grid, such as compact-4x4."
        )
    givens = sorted(
        c.name
        for c in description.channels
        if asked & {c.name, c.variable} or description.is_static(c)
    )
    if len(givens) == len(names):
        raise UsageError(
            "Every variable is given, and none is left to predict. Name fewer in $given.", given=...
        )
    if not givens and not request.task.reads_predicted:
        raise UsageError(
            f"A map learns some variables from others. Name its inputs in $given, from: "
            f"{', '.join(description.variables)}.",
            given=...,
        )
    sides = zip(description.grid.axes, tokenizer.patch_shape(len(grid)), strict=True)
    return SequenceLayout(
        grid=grid,
        variables=(*givens, *sorted(set(names) - set(givens))),
        givens=tuple(givens),
        # Ids wrap around only where the patches tile the axis.
        periodic=tuple(a.periodic and (request.drafts or a.size % side == 0) for a, side in sides),
        parameters=(*sorted(description.parameters), *sorted(conditions)),
        streams={name: stream.size for name, stream in tokenizer.streams.items()},
        source=source,
        coarse_to_fine=request.coarse_to_fine,
    )


def step_lengths(description: Description, trajectory: int, usual: float) -> np.ndarray:
    """In `usual` steps, with NaN for a gap."""
    lengths = np.diff(description.times(trajectory)) / usual
    return np.where((lengths > 0) & (lengths <= LONGEST_STEP), lengths, np.nan)


def _leads(store: TokenStore, request: Request) -> dict[str, list[float]]:
    """The ends of the steps' range, if they are uneven enough to be told to the model."""
    description, trajectories = store.description, range(len(store.description.lengths))
    if not request.task.in_time:
        return {}
    if max(description.lengths) < 2:
        raise UsageError(
            f"{store.path} is steady: it has no frames that follow each other. To learn some "
            "variables from others, pass $task and $given. If one of its axes is time, encode it "
            "again with $dims, or its files with $join.",
            task="map",
            given=...,
            dims=...,
            join="time",
        )
    uneven = sum(len(description.breaks(i)) for i in trajectories)
    share = uneven / (sum(description.lengths) - len(trajectories))
    takes_leads = request.drafts or request.coarse_to_fine
    if not takes_leads and share > 0.5:
        raise UsageError(
            f"The times of {store.path} are uneven, and this model has one time step. "
            "Resample them, or use $preset.",
            preset="small",
        )
    usual = description.time_step or 1.0
    lengths = np.concatenate([step_lengths(description, i, usual) for i in trajectories])
    if not takes_leads or share - np.isnan(lengths).mean() <= UNEVEN_SHARE:
        return {}
    ends = [float(np.nanmin(lengths)), float(np.nanmax(lengths))]
    return dict.fromkeys((LEAD, LAST_LEAD)[: request.context], ends)


def _check_alike(first: TokenStore, other: TokenStore) -> None:
    ours, theirs = first.description.grid, other.description.grid
    if ours.rank != theirs.rank:
        raise UsageError(
            f"{first.path} has a grid of {ours.rank} axes, and {other.path} one of {theirs.rank}. "
            "Train a model for each."
        )
    if (
        other.description.with_parameter_units_of(first.description, str(first.path))
        is not other.description
    ):
        raise UsageError(
            f"{first.path} and {other.path} give a parameter in different units. Encode their "
            "files together, which converts them."
        )
    # Nothing tells the model that one grid is another's mirror image.
    with suppress(DataError):
        if ours.orient(theirs, "") != Orientation():
            raise UsageError(
                f"{first.path} and {other.path} differ in the order or direction of their axes. "
                "Encode their files together."
            )
