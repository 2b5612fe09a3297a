"""A few fields of a source, from which to learn what its files do not declare."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.core.source import Source

# A test looks at no more channels than this.
MOST_CHANNELS = 8
# The points that a sample aims at, and those that it never exceeds in memory.
_POINTS, _MOST_POINTS = 2**23, 2**26
_LARGEST_FIELD = 2**24
_MOST_PAIRS = {1: 32, 2: 8, 3: 4}


@dataclass
class Sample:
    """Pairs of consecutive frames, spread over the trajectories and over time.

    With `own`, they lie on the files' own grids, where no interpolation has smoothed them.
    """

    source: Source
    own: bool = False
    _read: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def places(self) -> list[tuple[int, tuple[int, ...]]]:
        """Each pair's trajectory and frames. Steady data have single frames."""
        description = self.source.description
        lengths, points = description.lengths, math.prod(description.grid.size)
        if points > _LARGEST_FIELD:
            return []
        span = min(2, *lengths)
        pairs = _POINTS // (span * points * min(len(description.channels), MOST_CHANNELS))
        count = min(max(pairs, 1), _MOST_PAIRS[description.grid.rank])
        places = set()
        for i in range(count):
            # Steps of the golden ratio spread the times evenly, and begin with the last.
            trajectory, share = i * len(lengths) // count, 0.618 * i % 1
            start = lengths[trajectory] - span - int(share * (lengths[trajectory] - span + 1))
            places.add((trajectory, tuple(range(start, start + span))))
        return sorted(places)

    def can_hold(self, channels: int) -> bool:
        frames = sum(len(times) for _, times in self.places)
        return 0 < channels * frames * math.prod(self.source.description.grid.size) <= _MOST_POINTS

    def fields(self, name: str) -> np.ndarray:
        """One channel, [pairs, frames, *grid]. There is no pair if it cannot be read."""
        if name not in self._read:
            if not self.can_hold(len(self._read) + 1):
                self._read.clear()
            try:
                field = self.source.own_field if self.own else self.source.field
                read = [[field(i, t, name) for t in times] for i, times in self.places]
            except DataError:
                # Whoever reads that frame gets the message.
                read = []
            empty = np.empty((0, 1, *self.source.description.grid.size))
            self._read[name] = np.array(read) if read else empty
        return self._read[name]
