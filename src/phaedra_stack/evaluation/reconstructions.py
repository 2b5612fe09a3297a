"""Scores a tokenizer, or any other tool's reconstruction, against the fields that it was given."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from phaedra_data import DataWarning, Source, measure_statistics
from phaedra_data.core.description import Channel
from phaedra_data.core.names import listing
from phaedra_data.core.progress import progress
from phaedra_data.metrics import Averages, TokenUsage, field_errors
from phaedra_data.statistics.published import declared_statistics
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import load_tokenizer
from phaedra_stack.stores.channels import ChannelCodec, Ids, warn_of_clipping
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_tokenizer import PhaedraTokenizer

PICTURED_CHANNELS = 6
Restore = Callable[[tuple[int, int], Channel, np.ndarray], tuple[Ids, np.ndarray]]


@dataclass
class Example:
    """One field, for the report. `shapes_only` is Fig. 7: decoded with every amplitude at zero."""

    truth: np.ndarray
    restored: np.ndarray
    ids: Ids
    x_first: bool
    units: str
    shapes_only: np.ndarray | None = None


@dataclass
class ReconstructionScores(Averages):
    """Each channel's mean errors, and for a tokenizer its `usage` of the tokens."""

    bits_per_value: float | None = None
    usage: dict[str, TokenUsage] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)

    def total_usage(self) -> TokenUsage:
        total = TokenUsage({})
        for own in self.usage.values():
            total.merge(own.counts)
        return total

    def to_json(self) -> dict[str, Any]:
        variables = {
            name: own | self.usage.get(name, TokenUsage({})).scores()
            for name, own in self.by_channel().items()
        }
        rate = {"bits_per_value": self.bits_per_value}
        return self.overall() | self.total_usage().scores() | rate | {"variables": variables}


def evaluate_tokenizer(
    sources: Source | Sequence[Source],
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    statistics: StatisticsLike | None = None,
) -> ReconstructionScores:
    """Round-trips every field. With several sources, a channel's name starts with its file's."""
    sources, tokenizer = (
        [sources] if isinstance(sources, Source) else sources,
        load_tokenizer(tokenizer),
    )
    scores = ReconstructionScores(
        bits_per_value=tokenizer.bits_per_value(sources[0].description.grid.size)
    )
    for source in (with_scoring_statistics(source, statistics) for source in sources):
        codec = ChannelCodec(tokenizer, source.description)
        prefix = f"{source.description.origins[0]}:" if len(sources) > 1 else ""
        sizes = {name: stream.size for name, stream in tokenizer.streams.items()}
        scores.usage |= {prefix + n: TokenUsage(sizes) for n in source.description.channel_names}
        _score(scores, source, partial(_round_trip, codec), prefix)
        for channel in source.description.channels if "amplitude" in sizes else ():
            if example := scores.examples.get(prefix + channel.name):
                zero = int(tokenizer.streams["amplitude"].values.square().sum(1).argmin())
                flat = {**example.ids, "amplitude": np.full_like(example.ids["amplitude"], zero)}
                example.shapes_only = codec.decode(channel, flat, np.isnan(example.truth))
        warn_of_clipping(codec.clipped)
    return scores


def _round_trip(
    codec: ChannelCodec, _: tuple[int, int], channel: Channel, values: np.ndarray
) -> tuple[Ids, np.ndarray]:
    return codec.round_trip(channel, values)


def evaluate_reconstruction(
    source: Source, other: Source, statistics: StatisticsLike | None = None
) -> ReconstructionScores:
    """`other` is matched to `source` by channel names and coordinates."""
    truth, theirs = source.description, other.description
    if len(truth.channels) == len(theirs.channels) == 1:
        names = theirs.channel_names
        orientation = truth.grid.orient(theirs.grid, "Regrid the reconstruction.")
    else:
        names, orientation = truth.align(theirs, "The reconstruction")
    if not covers_same_frames(source, other):
        raise UsageError(
            f"The reconstruction has {len(theirs.lengths)} trajectories of up to "
            f"{max(theirs.lengths)} frames, and the input {len(truth.lengths)} of up to "
            f"{max(truth.lengths)}, or their times differ. Reconstruct the same frames, or choose "
            "them with --select."
        )
    matching = dict(zip(truth.channel_names, names, strict=True))

    def restore(
        place: tuple[int, int], channel: Channel, values: np.ndarray
    ) -> tuple[Ids, np.ndarray]:
        restored = orientation.apply(other.field(*place, matching[channel.name]))
        if (np.isnan(restored) & ~np.isnan(values)).any():
            raise UsageError(
                f"The reconstruction of {channel.name} has holes that the input lacks, in "
                f"trajectory {place[0]}, frame {place[1]}. Fill them, or give the input the same "
                "--mask."
            )
        return {}, restored

    scores = ReconstructionScores()
    _score(scores, with_scoring_statistics(source, statistics), restore)
    return scores


def covers_same_frames(source: Source, other: Source) -> bool:
    truth, theirs = source.description, other.description
    if (len(truth.lengths), max(truth.lengths)) != (len(theirs.lengths), max(theirs.lengths)):
        return False
    if any(mine > length for mine, length in zip(truth.lengths, theirs.lengths, strict=True)):
        return False
    timed = truth.time_step is not None and theirs.time_step is not None
    gap = abs(truth.times(0) - theirs.times(0)[: truth.lengths[0]]).max()
    return not timed or bool(gap <= 0.01 * (truth.time_step or 0))


def with_scoring_statistics(source: Source, statistics: StatisticsLike | None) -> Source:
    """The given statistics, else those that the file declares, else those of all its frames."""
    known = source.description.statistics if statistics is None else load_statistics(statistics)
    return source.with_statistics(
        known or declared_statistics(source.description) or measure_statistics(source)
    )


def _score(
    scores: ReconstructionScores, source: Source, restore: Restore, prefix: str = ""
) -> None:
    description, with_holes = source.description, set()
    # A first frame is often too plain to show anything.
    pictured, x_first = (0, description.lengths[0] // 2), description.grid.axes[0].direction == "x"
    frames = progress("Scoring", sum(description.lengths), source.frames(), unit="frame")
    for trajectory, frame in frames:
        place = trajectory, frame
        for channel in description.channels:
            name, values = prefix + channel.name, source.field(trajectory, frame, channel.name)
            ids, restored = restore(place, channel, values)
            scores.add(
                name, field_errors(values, restored, description.statistics[channel.name].std)
            )
            if name in scores.usage:
                scores.usage[name].add(ids)
            if np.isnan(values).any():
                with_holes.add(name)
            if place == pictured and len(scores.examples) < PICTURED_CHANNELS:
                units = str(description.variables[channel.variable].attrs.get("units", ""))
                scores.examples[name] = Example(values, restored, ids, x_first, units)
    if with_holes:
        message = (
            "The spectral metrics leave out the fields with holes, in "
            f"{listing(sorted(with_holes))}."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
