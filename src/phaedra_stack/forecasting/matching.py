"""Which of a model's training sources a forecast's input is like, or why it is like none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from phaedra_data import DataError, Description, Moments
from phaedra_data.core.grid import Axis, Orientation
from phaedra_data.core.names import find
from phaedra_data.core.times import same_step
from phaedra_stack.errors import UsageError
from phaedra_stack.conditioning.sources import TrainedSource

# A flow of a known kind has no field further from its mean than the first, in deviations, and
# some field further than the second.
_FARTHEST, _NEAREST = 5.0, 0.1


@dataclass(frozen=True)
class Match:
    """Sources with the same channels and grid, and the input's name for each channel."""

    sources: Sequence[TrainedSource]
    names: Mapping[str, str]
    orientation: Orientation


def match(sources: Sequence[TrainedSource], given: Description) -> Match:
    """Only the sources that share the most channels count.

    Otherwise a compressible flow that lacks its pressure would pass for an incompressible one.
    """
    shared = [
        sum(find(name, given.channel_names) is not None for name in s.description.channel_names)
        for s in sources
    ]
    closest = [s for s, count in zip(sources, shared, strict=True) if count == max(shared)]
    title = str(given.coordinates.attrs.get("title")).lower()
    closest.sort(key=lambda s: (len(s.description.channels), s.title.lower() != title))
    fitting, refusals = [], []
    for source in closest:
        try:
            names, orientation = _aligned(source.description, given)
            _check_time_step(source.description.time_step, given.time_step)
            by_name = dict(zip(source.description.channel_names, names, strict=True))
            fitting.append(Match([source], by_name, orientation))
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

    first, second = map(moved, trained.grid.axes)
    return replace(trained, grid=replace(trained.grid, axes=(first, second))).align(
        given, "The input"
    )


def _check_time_step(trained: float | None, given: float | None) -> None:
    if trained and given and not same_step(given, trained):
        stride = round(trained / given)
        fits = same_step(stride * given, trained)
        remedy = f"Pass --stride {stride}." if fits else "Resample it, or train on it."
        raise UsageError(
            f"The input's time step is {given:g}, and the model's is {trained:g}. {remedy}"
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
            ]
        )

    reaches = [reach(source) for source in sources]
    unlike = [not _NEAREST <= own.max() <= _FARTHEST for own in reaches]
    # A field may start uniform, so a small reach says little.
    distances = [np.square(np.log(np.maximum(own, 0.25))).sum() for own in reaches]
    best = int(np.lexsort((distances, unlike))[0])
    return sources[best], not unlike[best]


def with_own_statistics(source: TrainedSource, context: Mapping[str, np.ndarray]) -> TrainedSource:
    """A field that starts uniform shows no scale, and keeps the source's deviation."""
    statistics = {}
    for name, known in source.description.statistics.items():
        values = _known(context[name])
        statistics[name] = Moments(float(values.mean()), float(np.ptp(values) and values.std()))
        if not statistics[name].std:
            statistics[name] = statistics[name]._replace(std=known.std)
    return replace(source, description=source.description.with_statistics(statistics))


def _known(fields: np.ndarray) -> np.ndarray:
    values = fields[~np.isnan(fields)].astype(float)
    return values if values.size else np.zeros(1)
