"""Tells which frames of an input a model was trained on, so that they are not scored."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from phaedra_data import DataWarning, Moments
from phaedra_data.core.digests import field_digest
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.inputs import MatchedInput
from phaedra_stack.stores.channels import ChannelCodec
from phaedra_stack.training_data.frames import FrameIndex, StoreFrames, ids_digest

ALL, HELD_OUT, TRAINING, UNKNOWN = "all", "held-out", "training", "unknown"


def nothing_held_out() -> UsageError:
    return UsageError(
        "The model was trained on every frame that could be scored. Give it other data, or pass "
        "$split to score those frames.",
        split=ALL,
    )


class TrainedFrames:
    """Finds the frames that any of the `plans`' models was trained on. With `split="all"`, none.

    Attributes:
        split: What is scored. It is `UNKNOWN` if a model has no record of its training frames.
        count: How many frames were found so far.
    """

    def __init__(self, plans: Sequence[MatchedInput], split: str | None) -> None:
        if split is not None and str(split).strip().lower() != ALL:
            raise UsageError(
                "$split is unknown. Give all to score the training frames too, or leave it out.",
                split=split,
            )
        self.description, self.count = plans[0].source.description, 0
        stores = [(plan, store) for plan in plans for store in _comparable_stores(plan)]
        usable = [(plan, store) for plan, store in stores if _can_digest(plan, store)]
        known = len(usable) == len(stores) and all(p.forecaster.training_data for p in plans)
        self.split = ALL if split else HELD_OUT if known else UNKNOWN
        self._finders = [_Finder(plan, store) for plan, store in usable if not split]

    def of(self, trajectory: int, needed: range | None = None) -> np.ndarray:
        """True for each of the trajectory's frames that was trained on.

        Args:
            needed: The frames to score. If none of them is known, the others are not read.
        """
        length = self.description.lengths[trajectory]
        found, times = np.zeros(length, bool), self.description.times(trajectory)
        probed = [frame for frame in needed or range(length) if frame < length]
        digested: dict[object, dict[int, tuple[list[int], bool]]] = {}
        for finder in self._finders if probed else ():
            # Most stores of one model are known by the same digests.
            cache = digested.setdefault(finder.kind, {})
            if finder.index.knows_any(finder.digests(trajectory, probed, cache)[0]):
                digests, uniform = finder.digests(trajectory, range(length), cache)
                found |= finder.index.trained(digests, times, uniform)
        self.count += int(found.sum())
        return found

    def admit(self) -> None:
        """Lets the training frames be scored after all, for an input that has no others."""
        self._finders, self.count, self.split = [], 0, TRAINING

    def summary(self) -> dict[str, str | int]:
        """For the scores' attributes."""
        split = HELD_OUT if self.count else self.split
        return {"split": split, "frames_left_out": self.count}

    def warn(self) -> None:
        if self.count:
            message = (
                f"Left out {self.count:,} frame{'s' * (self.count > 1)} that the model was "
                "trained on. Pass $split to score those too."
            )
            warnings.warn(DataWarning(message, split=ALL), stacklevel=3)
        if self.split == TRAINING:
            message = (
                "The model was trained on every frame that is scored from $start, so these scores "
                "flatter it. Give it other data."
            )
            warnings.warn(DataWarning(message, start=...), stacklevel=3)


class _Finder:
    """Takes the digests of an input's frames as one of a model's stores took its own."""

    def __init__(self, plan: MatchedInput, store: StoreFrames) -> None:
        names = [name for name in store.names if name in plan.input_names]
        self.plan, self.index, self.codec = plan, FrameIndex(store, names), None
        by_name = {channel.name: channel for channel in plan.trained.description.channels}
        self.channels = [by_name[name] for name in names]
        self.kind = id(plan), tuple(names), repr(store.encoding)
        if encoding := store.encoding:
            statistics = {name: Moments(*pair) for name, pair in encoding["statistics"].items()}
            description = replace(plan.trained.description, statistics=statistics)
            tokenizer = plan.forecaster.tokenizer
            self.codec = ChannelCodec(tokenizer, description, effort=encoding["effort"])

    def digests(
        self, trajectory: int, frames: Sequence[int], cache: dict[int, tuple[list[int], bool]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The digests [T, C], and which frames are uniform."""
        for frame in (frame for frame in frames if frame not in cache):
            fields = [self.plan.read(trajectory, [frame], [one])[0, 0] for one in self.channels]
            varies = any(np.fmax.reduce(one, None) > np.fmin.reduce(one, None) for one in fields)
            if self.codec:
                ids = self.codec.encode_frames(np.stack(fields), self.channels)
                cache[frame] = [ids_digest(ids, c) for c in range(len(fields))], not varies
            else:
                cache[frame] = [field_digest(field) for field in fields], not varies
        digests, uniform = zip(*(cache[frame] for frame in frames), strict=True)
        return np.array(digests, np.int64), np.array(uniform)


def _comparable_stores(plan: MatchedInput) -> list[StoreFrames]:
    """Those that have the input's grid and some channel that is predicted."""
    record = plan.forecaster.training_data
    return [
        store
        for store in (record.stores if record else ())
        if tuple(store.grid_size) == plan.trained.description.grid.size
        and any(channel.name in store.names for channel in plan.predicted)
    ]


def _can_digest(plan: MatchedInput, store: StoreFrames) -> bool:
    """A store that is known by its ids needs the tokenizer that made them."""
    fingerprint = plan.forecaster.tokenizer.fingerprint
    return not store.encoding or store.encoding["fingerprint"] == fingerprint
