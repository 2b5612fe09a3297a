"""Measures a sample of the data, to choose tokens that will not hold a surrogate back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phaedra_data import Source
from phaedra_data.core.description import Channel, Span
from phaedra_stack.runtime import LINE_TOKENIZER, load_tokenizer
from phaedra_stack.stores.class_maps import is_class_map
from phaedra_tokenizer import PhaedraTokenizer

# The bundled tokenizers of planes, from the finest to the smallest. A group has one size.
PLANE_TOKENIZERS = (
    ("physics-2x2",),
    ("physics-4x4", "compact-4x4"),
    ("compact-8x8",),
    ("compact-16x16",),
)
# Tokens are fine enough if each channel's RMS error is within these shares of its standard
# deviation and of its RMS change between frames.
SHARE_OF_DEVIATION, SHARE_OF_CHANGE = 0.005, 0.01
# The finest tokens are corrected to this share of the change, but not below that of the deviation.
CORRECTED_SHARE_OF_CHANGE, LEAST_SHARE_OF_DEVIATION = 0.02, 1e-5
SAMPLED_FRAMES, SAMPLED_SIDE = 8, 256


def finest_tokenizer(rank: int) -> str:
    return LINE_TOKENIZER if rank == 1 else PLANE_TOKENIZERS[0][0]


@dataclass
class Sample:
    """A few frames, spread evenly over the `spans` of a source that has its statistics."""

    source: Source
    spans: Sequence[Span]

    def smallest_tokenizer(self) -> str:
        """Returns the smallest bundled tokenizer that is fine enough, or else the finest."""
        rank = self.source.description.grid.rank
        chosen = finest_tokenizer(rank)
        for names in PLANE_TOKENIZERS[1:] if rank > 1 else ():
            excess, name = min((self._excess(load_tokenizer(name)), name) for name in names)
            if excess > 1:
                break
            chosen = name
        return chosen

    def rms_errors(self) -> dict[str, float]:
        """Returns the RMS error that corrections should leave in each channel that changes."""
        statistics = self.source.description.statistics
        return {
            name: max(
                CORRECTED_SHARE_OF_CHANGE * change, LEAST_SHARE_OF_DEVIATION * statistics[name].std
            )
            for name, change in self._changes.items()
            if change
        }

    @cached_property
    def _frames(self) -> list[tuple[int, int]]:
        lengths = np.array([span.stop - span.start for span in self.spans])
        count = min(SAMPLED_FRAMES, len(self.spans) and int(lengths.sum()))
        # Steps of the golden ratio do not meet the same frame of every trajectory.
        places = (np.arange(count) + np.arange(1, count + 1) * 0.618 % 1) / count * lengths.sum()
        frames = []
        for place in places.astype(int).tolist():
            number = int(np.searchsorted(lengths.cumsum(), place, "right"))
            span = self.spans[number]
            frames.append((span.trajectory, span.start + place - int(lengths[:number].sum())))
        return frames

    @cached_property
    def _changes(self) -> dict[str, float]:
        """Each channel's RMS change between frames, which is 0 for steady data."""
        description = self.source.description
        squares = {name: np.zeros(2) for name in description.channel_names}
        for trajectory, frame in self._frames:
            if description.lengths[trajectory] > 1:
                pair = (frame - 1, frame) if frame else (0, 1)
                for name, sums in squares.items():
                    before, after = (self.source.field(trajectory, t, name) for t in pair)
                    sums += _squares(after - before)
        return {name: _root_mean(sums) for name, sums in squares.items()}

    def _excess(self, tokenizer: PhaedraTokenizer) -> float:
        """The largest ratio of a channel's error to what is allowed. It stops at one above 1."""
        description, worst = self.source.description, 0.0
        for channel in description.channels:
            mean, std = description.statistics[channel.name]
            change = self._changes[channel.name] or math.inf
            if not (allowed := min(SHARE_OF_DEVIATION * std, SHARE_OF_CHANGE * change)):
                continue
            sums = np.zeros(2)
            for plane, periodic in self._planes(channel):
                restored = tokenizer.round_trip(plane, mean, std, periodic, warn=False)[1]
                sums += _squares(restored.numpy(force=True) - plane)
            if (worst := max(worst, _root_mean(sums) / allowed)) > 1:
                break
        return worst

    def _planes(self, channel: Channel) -> Iterator[tuple[np.ndarray, list[bool]]]:
        """A plane of each frame, or a part of a large one, and whether its axes wrap around."""
        description = self.source.description
        attrs, axes = description.variables[channel.variable].attrs, description.grid.axes[-2:]
        periodic = [axis.periodic and axis.size <= SAMPLED_SIDE for axis in axes]
        sides = [*[1] * (description.grid.rank - 2), SAMPLED_SIDE, SAMPLED_SIDE]
        rng = np.random.default_rng(0)
        for frame in self._frames:
            field = self.source.field(*frame, channel.name)
            # A fixed mask is stored exactly, whatever the tokens.
            if description.is_static(channel) and is_class_map(field, attrs):
                return
            starts = rng.integers(np.maximum(np.subtract(field.shape, sides), 0) + 1)
            part = field[tuple(slice(a, a + side) for a, side in zip(starts, sides, strict=True))]
            yield part.reshape(part.shape[-2:]), periodic


def _squares(values: np.ndarray) -> tuple[float, int]:
    """The sum of the squares of the values that are no holes, and their number."""
    known = values[~np.isnan(values)]
    return float(np.square(known, dtype=float).sum()), known.size


def _root_mean(sums: np.ndarray) -> float:
    return math.sqrt(sums[0] / max(sums[1], 1))
