"""Training, validation and test splits: by trajectory, or for a single series by blocks of time."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from phaedra_data.core.description import FRAME_SPLITS, Description, Span
from phaedra_data.core.errors import DataError, DataWarning

SPLITS = ("train", "validation", "test")
DEFAULT_SHARES = (0.8, 0.1, 0.1)
FEWEST_TRAJECTORIES, FEWEST_FRAMES = 3, 10
# Below this, a trajectory each for validation and testing is over a third of the data.
FEWEST_FOR_TWO_HELD_OUT = 6

SplitLike = str | Sequence[float] | None


Splits = dict[str, list[Span]]


def split_source(description: Description, split: SplitLike = None) -> Splits:
    """`split` is three shares, or the name of the one split that takes everything."""
    whole = [Span(i, 0, length) for i, length in enumerate(description.lengths)]
    if isinstance(split, str) and split.strip().lower() in SPLITS:
        return {name: whole if name == split.strip().lower() else [] for name in SPLITS}
    shares = _shares(DEFAULT_SHARES if split is None else split)
    if description.has_own_split:
        if split is not None:
            message = "The dataset's own split is used, not $split."
            warnings.warn(DataWarning(message, split=...), stacklevel=2)
        return _dataset_splits(description, whole)
    if split is None and FEWEST_TRAJECTORIES <= len(whole) < FEWEST_FOR_TWO_HELD_OUT:
        last, middle = whole[-1], (whole[-1].stop + 1) // 2
        test = [last._replace(start=middle)] if middle < last.stop else []
        return {"train": whole[:-1], "validation": [last._replace(stop=middle)], "test": test}
    if len(whole) >= FEWEST_TRAJECTORIES:
        return {name: whole[a:b] for name, (a, b) in _blocks(len(whole), shares).items()}
    splits: Splits = {name: [] for name in SPLITS}
    for span in whole:
        too_short = span.stop < FEWEST_FRAMES and split is None
        for name, (a, b) in _blocks(span.stop, np.eye(3)[0] if too_short else shares).items():
            splits[name] += [Span(span.trajectory, a, b)] if b > a else []
    return splits


def _dataset_splits(description: Description, whole: list[Span]) -> Splits:
    if of_trajectories := description.own_splits:
        return {
            name: [s for s in whole if of_trajectories[s.trajectory] == name] for name in SPLITS
        }
    splits: Splits = {name: [] for name in SPLITS}
    for span in whole:
        start = 0
        for name, frames in groupby(description.coordinates[FRAME_SPLITS].values[: span.stop]):
            stop = start + len(list(frames))
            splits[str(name)].append(Span(span.trajectory, start, stop))
            start = stop
    return splits


def _shares(split: str | Sequence[float]) -> np.ndarray:
    try:
        shares = np.array(
            split.replace("/", ",").split(",") if isinstance(split, str) else split, float
        )
    except ValueError:
        shares = np.array([])
    if (
        shares.shape != (3,)
        or shares.min() < 0
        or not np.isclose(shares.sum(), (1, 100), 0.011).any()
    ):
        raise DataError(
            "$split is neither three shares that add up to 1, such as 0.8,0.1,0.1, nor "
            f"one of {', '.join(SPLITS)}. Give either.",
            split=split,
        )
    return shares / shares.sum()


def _blocks(count: int, shares: np.ndarray) -> dict[str, tuple[int, int]]:
    """Training, then testing, then validation get at least one item if they have a share."""
    room = count - int(shares[0] > 0)
    test = min(max(round(count * shares[2]), int(shares[2] > 0)), room)
    validation = min(max(round(count * shares[1]), int(shares[1] > 0)), room - test)
    return dict(
        zip(SPLITS, pairwise((0, count - validation - test, count - test, count)), strict=True)
    )


def frames_of(spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    return ((span.trajectory, frame) for span in spans for frame in range(span.start, span.stop))


class Windows(Sequence[Span]):
    """Every run of `frames` evenly spaced frames that lies inside one span."""

    def __init__(self, description: Description, spans: Sequence[Span], frames: int) -> None:
        if frames < 1:
            raise DataError(f"A window of {frames} frames is empty. Ask for 1 or more.")
        self.frames, self.runs = frames, []
        for span in spans:
            breaks = [i for i in description.breaks(span.trajectory) if span.start < i < span.stop]
            ends = pairwise((span.start, *breaks, span.stop))
            self.runs += [span._replace(start=a, stop=b) for a, b in ends if b - a >= frames]
        self.firsts = np.cumsum([0, *(run.stop - run.start - frames + 1 for run in self.runs)])

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def __getitem__(self, index: int) -> Span:  # type: ignore[override]
        index = range(len(self))[index]
        at = int(np.searchsorted(self.firsts, index, "right")) - 1
        start = self.runs[at].start + index - int(self.firsts[at])
        return self.runs[at]._replace(start=start, stop=start + self.frames)
