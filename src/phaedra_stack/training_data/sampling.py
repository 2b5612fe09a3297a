"""The climatology of token stores' training splits, in bounded time and space."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from phaedra_data import TokenStore
from phaedra_data.core.progress import progress
from phaedra_data.sampling.splits import frames_of
from phaedra_stack.stores.channels import BATCH_POINTS
from phaedra_stack.training_data.climatology import Climatology, Frames, frame_times, is_dated

# A larger training split is sampled, down to these points and frames. Decoding takes a core one
# or two seconds for a million points. Dated data get more, since their seasons need it.
MOST_POINTS, MOST_FRAMES = 2**22, 1024
MOST_DATED_POINTS, MOST_DATED_FRAMES = 2**23, 8192
# However large a frame is, the sample has this many.
FEWEST_FRAMES = 16
# Of the seasonal means, at two bytes each.
MOST_VALUES = 2**23
# The seasonal means of a sparser sample would be mostly noise.
_SAMPLED_A_GROUP = 4


class Decoded(NamedTuple):
    """A store's frames, of which `affordable` may be read.

    `read` takes pairs of a trajectory and a frame, and the names of channels. The model
    learns from the `splits`.
    """

    store: TokenStore
    read: Callable[[Sequence[tuple[int, int]], Sequence[str]], np.ndarray]
    affordable: int = MOST_DATED_FRAMES
    splits: Sequence[str] = ("train",)


def training_climatology(data: Sequence[Decoded], predicted: Collection[str]) -> Climatology | None:
    """Of the decoded frames of stores of one kind. None for a single frame, which has no mean."""
    stores = [one.store for one in data]
    description = stores[0].description
    names = [name for name in description.channel_names if name in predicted]
    # A store, a trajectory and a frame.
    places = [
        (number, *place)
        for number, (store, _, _, splits) in enumerate(data)
        for split in splits
        for place in frames_of([s for s in store.manifest.splits[split] if not s.symmetry])
    ]
    if len(places) < 2:
        return None
    points = len(names) * math.prod(description.grid.size)
    most = min(MOST_FRAMES, MOST_POINTS // points)
    if is_dated(description):
        most = min(MOST_DATED_FRAMES, MOST_DATED_POINTS // points)
    most = min(max(most, FEWEST_FRAMES), sum(one.affordable for one in data))
    if sampled := len(places) > most:
        # Pairs show the autocorrelation. Even spacing would meet only some hours of the day.
        pairs = np.random.default_rng(0).choice(len(places) // 2, most // 2, replace=False)
        places = [places[2 * pair + i] for pair in np.sort(pairs) for i in (0, 1)]

    def decoded(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        for number, alike in groupby((places[i] for i in numbers), lambda place: place[0]):
            while batch := list(islice(alike, max(1, BATCH_POINTS // points))):
                yield from data[number].read([place[1:] for place in batch], names)

    runs = {(number, run): stores[number].description for number, run, _ in places}
    clocks = {key: frame_times(known, key[1]) for key, known in runs.items()}
    breaks = {key: set(known.breaks(key[1])) for key, known in runs.items()}
    times = np.array([clocks[number, run][frame] for number, run, frame in places])
    follows = (np.diff(places, axis=0, prepend=-1) == (0, 0, 1)).all(1)
    follows &= [frame not in breaks[n, run] for n, run, frame in places]
    frames = Frames(
        description,
        names,
        description.grid.size,
        lambda numbers: progress("Averaging", len(numbers), decoded(numbers), unit="frame"),
        times,
        np.array([run * len(stores) + number for number, run, _ in places]),
        follows,
    )
    return Climatology.of(frames, MOST_VALUES, _SAMPLED_A_GROUP if sampled else 1)
