"""Recognises the frames that a model was trained on by their content, whatever file holds them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from phaedra_data import TokenStore
from phaedra_data.core.digests import array_digest

# A store of more fields than this is known by fewer of its channels.
MOST_DIGESTS = 2**20
# Rounding can change an id when a field is encoded again, and more ids make that likelier.
_DIGESTED_IDS = 1024


def ids_digest(streams: Mapping[str, np.ndarray], channel: int) -> int:
    """The digest of one channel's ids, for stores that kept no digests of their fields."""
    ids = [np.ravel(streams[name][channel]) for name in sorted(streams)]
    spread = [one[:: (one.size // _DIGESTED_IDS) | 1] for one in ids]
    return array_digest(np.concatenate(spread).astype("<i8"))


@dataclass(frozen=True, eq=False)
class StoreFrames:
    """The frames of one token store, in all its splits.

    Attributes:
        digests: For each frame and each of the channels `names`, [N, C].
        times, trained, first: Each frame's time, whether the model learnt from it, and whether
            it is the first of its trajectory.
        encoding: If the digests are of ids and not of fields, how to get those ids again: the
            tokenizer's `fingerprint`, the `effort` and the `statistics`.
    """

    names: Sequence[str]
    grid_size: Sequence[int]
    digests: np.ndarray
    times: np.ndarray
    trained: np.ndarray
    first: np.ndarray
    encoding: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, store: TokenStore, predicted: Collection[str], learnt: Collection[str]) -> Self:
        description, manifest = store.description, store.manifest
        names, places = description.channel_names, []
        for split, spans in manifest.splits.items():
            for span in (span for span in spans if not span.symmetry):
                frames = range(span.start, span.stop)
                places += [(span.trajectory, frame, split in learnt) for frame in frames]
        kept = [c for c, one in enumerate(description.channels) if not description.is_static(one)]
        kept.sort(key=lambda c: names[c] not in predicted)
        kept = kept[: max(1, MOST_DIGESTS // len(places))]
        encoding = None
        if stored := store.digests():
            digests = {place: each[kept] for place, each in stored.items()}
        else:
            digests = {
                (row.trajectory, row.frame): np.array([ids_digest(row.streams, c) for c in kept])
                for row in store.rows()
            }
            statistics = {names[c]: description.statistics[names[c]] for c in kept}
            encoding = {"fingerprint": store.fingerprint, "effort": manifest.effort}
            encoding["statistics"] = statistics
        return cls(
            [names[c] for c in kept],
            description.grid.size,
            np.array([digests[trajectory, frame] for trajectory, frame, _ in places], np.int64),
            np.array([description.times(number)[frame] for number, frame, _ in places], np.float32),
            np.array([trained for *_, trained in places]),
            np.array([frame == 0 for _, frame, _ in places]),
            encoding,
        )

    def identity(self) -> tuple[int, ...]:
        """The same for two records of the same frames and splits."""
        return tuple(map(array_digest, (self.digests, self.times, self.trained)))


class FrameIndex:
    """Finds a trajectory's frames among those of a store, by the channels `names`.

    Equal content does not always mean the same frame: runs share a start or a final state, a
    series repeats itself, and all dry frames are alike. Such a frame is judged by its time and
    by the nearest frames on either side that are unmistakable.
    """

    def __init__(self, frames: StoreFrames, names: Sequence[str]) -> None:
        self.frames = frames
        keys = _combined(frames.digests[:, [list(frames.names).index(name) for name in names]])
        self._by_content = _Counts(keys, frames)
        self._by_time = _Counts(_with_times(keys, frames.times), frames)

    def knows_any(self, digests: np.ndarray) -> bool:
        return bool(self._by_content.of(_combined(digests))[0].any())

    def trained(self, digests: np.ndarray, times: np.ndarray, uniform: np.ndarray) -> np.ndarray:
        """Which frames of one trajectory the model was trained on.

        Args:
            digests: Of each frame's channels, [T, C].
            uniform: True for the frames in which no field varies over the grid.
        """
        keys, times = _combined(digests), times.astype(np.float32)
        copies, trained_copies, starts = self._by_content.of(keys)
        copies_then, trained_then, _ = self._by_time.of(_with_times(keys, times))
        _, places, repeats = np.unique(keys, return_inverse=True, return_counts=True)
        unique = (copies_then == 1) | ((copies == 1) & (repeats[places] == 1))
        certain = (copies == 0) | (unique & ~uniform & (starts == 0))
        found = np.where(copies_then == 1, trained_then > 0, trained_copies > 0)
        # A copy may count its times from another origin, and then they tell nothing.
        anchors = certain & found
        if trained_then[anchors].any() or not anchors.any():
            found &= certain | (trained_then > 0)
        if certain.any():
            known, frames = np.flatnonzero(certain), np.arange(len(keys))
            after = np.searchsorted(known, frames)
            sides = known[np.clip([after - 1, after], 0, len(known) - 1)]
            found &= certain | found[sides].any(0)
        if self.frames.encoding:
            # A few frames of a trained run get other ids by rounding.
            due = np.isin(times, self.frames.times[self.frames.trained]) & (copies == 0)
            found |= due & (found.sum() > 4 * due.sum())
        return found


class _Counts:
    """How many of a store's frames have a key: in all, in training, and as a first frame."""

    def __init__(self, keys: np.ndarray, frames: StoreFrames) -> None:
        self.keys, places = np.unique(keys, return_inverse=True)
        kinds = (None, frames.trained, frames.first)
        self.counts = np.array([np.bincount(places, weights) for weights in kinds])

    def of(self, keys: np.ndarray) -> list[np.ndarray]:
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return list(self.counts[:, places] * (self.keys[places] == keys))


def _combined(digests: np.ndarray) -> np.ndarray:
    """One key for each frame. The sum wraps around, and odd weights lose none of its bits."""
    return digests @ (2 * np.arange(digests.shape[1], dtype=np.int64) + 1)


def _with_times(keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    return keys ^ times.view(np.int32)
