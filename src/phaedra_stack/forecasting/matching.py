"""Which of a model's training sources a forecast's input is like, or why it is like none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phaedra_ar import SequenceLayout
from phaedra_data import DataError, Description, Moments
from phaedra_data.core.angles import directions_as_in
from phaedra_data.core.grid import Axis, Orientation
from phaedra_data.core.names import find
from phaedra_data.core.times import same_step
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.agreement import check_boundaries, check_levels
from phaedra_stack.surrogate.domains import resized
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.tasks import TASKS

# A flow of a known kind has no field further from its mean than the first, in deviations, and
# some field further than the second.
_FARTHEST, _NEAREST = 5.0, 0.1


@dataclass(frozen=True)
class Match:
    """Sources with the same channels and grid, and the input's name for each channel."""

    sources: Sequence[TrainedSource]
    names: Mapping[str, str]
    orientation: Orientation


def match(model: TrainedModel, given: Description) -> Match:
    """A model that was pretrained on unnamed data takes what fits none of its sources."""
    try:
        return _known_match(model, given)
    except (DataError, UsageError) as refusal:
        reads_unnamed = getattr(model.model.config, "reads_unnamed", False)
        if not reads_unnamed or given.grid.rank != model.description.grid.rank:
            raise
        if min(given.lengths) < 2:
            refusal.add_note("With two or more frames, it can forecast other data too.")
            raise
    names = {name: name for name in given.channel_names}
    return Match([_unknown_source(model, given)], names, Orientation())


def _unknown_source(model: TrainedModel, given: Description) -> TrainedSource:
    """Its statistics are placeholders, until a trajectory's context gives its own."""
    static = [channel.name for channel in given.channels if given.is_static(channel)]
    layout = SequenceLayout(
        model.tokenizer.token_grid(given.grid.size),
        (*static, *(name for name in given.channel_names if name not in static)),
        tuple(static),
        given.grid.periodic,
        streams=model.sources[0].layout.streams,
        source=None,
    )
    description = given.with_statistics(dict.fromkeys(given.channel_names, Moments(0.0, 1.0)))
    frames = min(model.model.config.context, *given.lengths)
    return TrainedSource(description, layout, frames)


def _known_match(model: TrainedModel, given: Description) -> Match:
    """Only the sources that share the most channels count.

    Otherwise a compressible flow that lacks its pressure would pass for an incompressible one.
    """
    sources, task = model.sources, TASKS[model.task]
    seen = {id(s): directions_as_in(s.description, given) for s in sources}
    shared = [
        sum(
            find(name, seen[id(s)].channel_names) is not None
            for name in s.description.channel_names
        )
        for s in sources
    ]
    closest = [s for s, count in zip(sources, shared, strict=True) if count == max(shared)]
    title = str(given.coordinates.attrs.get("title")).lower()
    closest.sort(key=lambda s: (len(s.description.channels), s.title.lower() != title))
    fitting, refusals = [], []
    for source in closest:
        try:
            given = seen[id(source)]
            wanted = source.layout.variables if task.reads_predicted else source.layout.givens
            if all(find(name, given.channel_names) for name in wanted):
                source = resized(model, source, given.grid)
            known, layout = source.description, source.layout
            needed = known if task.reads_predicted else known.only(layout.givens)
            _, orientation = _aligned(needed, given)
            check_boundaries(known, given)
            check_levels(known, given)
            if task.in_time and not source.takes_any_step:
                _check_time_step(known.time_step, given.time_step)
            found = {name: find(name, given.channel_names) for name in known.channel_names}
            fitting.append(Match([source], {n: x for n, x in found.items() if x}, orientation))
        except (DataError, UsageError) as refusal:
            refusals.append(refusal)
    if not fitting:
        raise refusals[0]
    first = fitting[0]
    alike = [m.sources[0] for m in fitting if replace(m, sources=first.sources) == first]
    return replace(first, sources=[s for s in alike if s.title.lower() == title] or alike)


def _aligned(trained: Description, given: Description) -> tuple[list[str], Orientation]:
    """A periodic axis has no origin, so cell centres pass for cell edges."""

    def moved(axis: Axis) -> Axis:
        for theirs in given.grid.axes:
            same = theirs.name.lower() == axis.name.lower() and axis.periodic and not axis.degrees
            if same and axis.values and theirs.values:
                shift = min(theirs.values) - min(axis.values)
                return replace(axis, values=tuple(value + shift for value in axis.values))
        return axis

    grid = replace(trained.grid, axes=tuple(map(moved, trained.grid.axes)))
    return replace(trained, grid=grid).align(given, "The input")


def _check_time_step(trained: float | None, given: float | None) -> None:
    if trained and given and not same_step(given, trained):
        stride = round(trained / given)
        fits = same_step(stride * given, trained)
        remedy = "Pass $stride." if fits else "Resample it, or train on it."
        raise UsageError(
            f"The input's time step is {given:g}, and the model's is {trained:g}. {remedy}",
            stride=stride,
        )


def nearest(
    sources: Sequence[TrainedSource], context: Mapping[str, np.ndarray]
) -> tuple[TrainedSource, bool]:
    """The source whose statistics suit the context frames best, and whether they suit at all."""

    def reach(source: TrainedSource) -> np.ndarray:
        return np.array(
            [
                np.sqrt(np.mean(np.square(_known(context[name]) - mean))) / (std or 1)
                for name, (mean, std) in source.description.statistics.items()
                if name in context
            ]
        )

    reaches = [reach(source) for source in sources]
    unlike = [not _NEAREST <= each.max() <= _FARTHEST for each in reaches]
    # A field may start uniform, so a small reach says little.
    distances = [np.square(np.log(np.maximum(each, 0.25))).sum() for each in reaches]
    best = int(np.lexsort((distances, unlike))[0])
    return sources[best], not unlike[best]


def with_own_statistics(source: TrainedSource, context: Mapping[str, np.ndarray]) -> TrainedSource:
    """A field that starts uniform shows no scale, and keeps the source's deviation."""
    statistics = dict(source.description.statistics)
    for name, fields in context.items():
        known, values = statistics[name], _known(fields)
        statistics[name] = Moments(float(values.mean()), float(np.ptp(values) and values.std()))
        if not statistics[name].std:
            statistics[name] = statistics[name]._replace(std=known.std)
    return replace(source, description=source.description.with_statistics(statistics))


def _known(fields: np.ndarray) -> np.ndarray:
    values = fields[~np.isnan(fields)].astype(float)
    return values if values.size else np.zeros(1)
