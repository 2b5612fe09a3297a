"""Scores a tokenizer, or any other tool's reconstruction, against the fields that it was given."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from phaedra_data import Source, measure_statistics
from phaedra_data.description import Channel
from phaedra_data.known_statistics import declared_statistics
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.progress import progress
from phaedra_stack.channels import ChannelCodec, warn_of_clipping
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import load_tokenizer
from phaedra_stack.statistics import StatisticsLike, load_statistics
from phaedra_tokenizer import PhaedraTokenizer

Restore = Callable[[int, int, Channel, np.ndarray], np.ndarray]


def evaluate_tokenizer(
    sources: Source | Sequence[Source],
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    statistics: StatisticsLike | None = None,
) -> Averages:
    """Round-trips every field. With several sources, a channel's name starts with its file's."""
    sources, tokenizer = (
        [sources] if isinstance(sources, Source) else sources,
        load_tokenizer(tokenizer),
    )
    averages = Averages()
    for source in (with_scoring_statistics(source, statistics) for source in sources):
        codec = ChannelCodec(tokenizer, source.description)
        own = _score(source, partial(_round_trip, codec))
        prefix = f"{source.description.origins[0]}:" if len(sources) > 1 else ""
        averages.merge({prefix + name: sums for name, sums in own.sums.items()})
        warn_of_clipping(codec.clipped)
    return averages


def _round_trip(
    codec: ChannelCodec, _: int, __: int, channel: Channel, values: np.ndarray
) -> np.ndarray:
    return codec.round_trip(channel, values)[1]


def evaluate_reconstruction(
    source: Source, other: Source, statistics: StatisticsLike | None = None
) -> Averages:
    """`other` is matched to `source` by channel names and coordinates."""
    truth, theirs = source.description, other.description
    if len(truth.channels) == len(theirs.channels) == 1:
        names, orientation = (
            theirs.channel_names,
            truth.grid.orient(theirs.grid, "Regrid the reconstruction."),
        )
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

    def restore(trajectory: int, frame: int, channel: Channel, values: np.ndarray) -> np.ndarray:
        restored = orientation.apply(other.field(trajectory, frame, matching[channel.name]))
        if (np.isnan(restored) & ~np.isnan(values)).any():
            raise UsageError(
                f"The reconstruction of {channel.name} has holes that the input lacks, in "
                f"trajectory {trajectory}, frame {frame}. Fill them, or give the input the same "
                "--mask."
            )
        return restored

    return _score(with_scoring_statistics(source, statistics), restore)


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


def _score(source: Source, restore: Restore) -> Averages:
    description, averages = source.description, Averages()
    for trajectory, frame in progress(
        "Scoring", sum(description.lengths), source.frames(), unit="frame"
    ):
        for channel in description.channels:
            values = source.field(trajectory, frame, channel.name)
            restored = restore(trajectory, frame, channel, values)
            averages.add(
                channel.name,
                pointwise_errors(values, restored, description.statistics[channel.name].std),
            )
    return averages
