"""Scores a tokenizer, or any other tool's reconstruction, against the fields that it was given."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from phaedra_data import DataWarning, Source, measure_statistics
from phaedra_data.core.description import Channel
from phaedra_data.core.grid import Grid
from phaedra_data.core.names import listing
from phaedra_data.core.progress import progress
from phaedra_data.metrics import Averages, TokenUsage, field_errors
from phaedra_data.statistics.published import completed_statistics, declared_statistics
from phaedra_stack.errors import UsageError
from phaedra_stack.evaluation.names import distinct_names
from phaedra_stack.runtime import load_tokenizer
from phaedra_stack.stores.channels import ChannelCodec, Ids, warn_of_clipping
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_tokenizer import PhaedraTokenizer

PICTURED_CHANNELS, PICTURED_LINES = 6, 256
Restore = Callable[[tuple[int, int], Channel, np.ndarray], tuple[Ids, np.ndarray]]


@dataclass
class Example:
    """What the report shows of a channel: one field, or every frame of a line's trajectory.

    Attributes:
        shapes_only: Fig. 7 of the paper: decoded with every amplitude at zero.
    """

    grid: Grid
    units: str
    truth: list[np.ndarray] = field(default_factory=list)
    restored: list[np.ndarray] = field(default_factory=list)
    ids: list[Ids] = field(default_factory=list)
    shapes_only: list[np.ndarray] = field(default_factory=list)


@dataclass
class ReconstructionScores(Averages):
    """Each channel's mean errors, and for a tokenizer its `usage` of the tokens."""

    bits_per_value: float | None = None
    usage: dict[str, TokenUsage] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)

    def keep_example(self, name: str, example: Example) -> None:
        if kept := self.examples.get(name):
            kept.truth += example.truth
            kept.restored += example.restored
            kept.ids += example.ids
        elif len(self.examples) < PICTURED_CHANNELS:
            self.examples[name] = example

    def total_usage(self) -> TokenUsage:
        total = TokenUsage({})
        for usage in self.usage.values():
            total.merge(usage.counts)
        return total

    def to_json(self) -> dict[str, Any]:
        variables = {
            name: errors | self.usage.get(name, TokenUsage({})).scores()
            for name, errors in self.by_channel().items()
        }
        rate = {"bits_per_value": self.bits_per_value}
        return self.overall() | self.total_usage().scores() | rate | {"variables": variables}

    def to_xarray(self) -> xr.Dataset:
        """Each metric by `variable`, and the use of the tokens by `stream`."""
        usage = self.total_usage()
        arrays = {name: ("stream", [*found.values()]) for name, found in usage.scores().items()}
        scores = super().to_xarray().assign_coords(stream=np.array([*usage.counts], str))
        return scores.assign(arrays).assign(bits_per_value=self.bits_per_value or np.nan)


def evaluate_tokenizer(
    sources: Source | Sequence[Source],
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    statistics: StatisticsLike | None = None,
) -> ReconstructionScores:
    """Round-trips every field. With several sources, a channel's name starts with its file's."""
    sources = [sources] if isinstance(sources, Source) else sources
    size = sources[0].description.grid.size
    tokenizer = load_tokenizer(tokenizer, len(size))
    scores = ReconstructionScores(bits_per_value=tokenizer.bits_per_value(size))
    files = distinct_names([source.description.origins[0] for source in sources], "data")
    measured = (with_scoring_statistics(source, statistics) for source in sources)
    for file, source in zip(files, measured, strict=True):
        codec = ChannelCodec(tokenizer, source.description)
        prefix = f"{file}:" if len(sources) > 1 else ""
        sizes = {name: stream.size for name, stream in tokenizer.streams.items()}
        scores.usage |= {prefix + n: TokenUsage(sizes) for n in source.description.channel_names}
        _score(scores, source, partial(_round_trip, codec), prefix)
        for channel in source.description.channels if "amplitude" in sizes else ():
            if example := scores.examples.get(prefix + channel.name):
                zero = int(tokenizer.streams["amplitude"].values.square().sum(1).argmin())
                for ids, truth in zip(example.ids, example.truth, strict=True):
                    flat = {**ids, "amplitude": np.full_like(ids["amplitude"], zero)}
                    example.shapes_only.append(codec.decode(channel, flat, np.isnan(truth)))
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
    other = other.in_units_of(source.description, "the original")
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
            "them with $select.",
            select=...,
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
                "$mask.",
                mask=...,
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
    known = source.description.statistics
    if statistics is not None:
        known = completed_statistics(source, load_statistics(statistics))
    return source.with_statistics(
        known or declared_statistics(source.description) or measure_statistics(source)
    )


def _score(
    scores: ReconstructionScores, source: Source, restore: Restore, prefix: str = ""
) -> None:
    description, with_holes = source.description, set()
    # A first frame is often too plain to show anything.
    grid, length = description.grid, description.lengths[0]
    pictured = range(min(length, PICTURED_LINES)) if grid.rank == 1 else [length // 2]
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
            if trajectory == 0 and frame in pictured:
                units = str(description.variables[channel.variable].attrs.get("units", ""))
                scores.keep_example(name, Example(grid, units, [values], [restored], [ids]))
    if with_holes:
        message = (
            "The spectral metrics leave out the fields with holes, in "
            f"{listing(sorted(with_holes))}."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
