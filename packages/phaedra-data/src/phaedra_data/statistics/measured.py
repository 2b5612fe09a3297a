"""Each channel's mean and standard deviation: measured in one streaming pass."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phaedra_data.core.description import Description, Moments, Span, Statistics
from phaedra_data.core.errors import DataError, DataWarning
from phaedra_data.core.names import listing
from phaedra_data.core.progress import progress
from phaedra_data.core.source import Source

BLOW_UP_FACTOR = 30


@dataclass
class _Running:
    """Chan's update, which keeps a small signal on a large mean."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, field: np.ndarray) -> "_Running":
        total = cls()
        for block in np.array_split(field.ravel(), 1 + field.size // 2**20):
            if len(values := block[~np.isnan(block)].astype(float)):
                first = float(values[0])
                values -= first
                shift = float(values.mean())
                total.add(cls(len(values), first + shift, float(np.square(values - shift).sum())))
        return total

    def add(self, other: "_Running") -> None:
        if other.count:
            share, gap = other.count / (self.count + other.count), other.mean - self.mean
            self.squares += other.squares + gap * gap * share * self.count
            self.mean, self.count = self.mean + gap * share, self.count + other.count

    @property
    def std(self) -> float:
        return (self.squares / max(self.count, 1)) ** 0.5


def measure_statistics(source: Source, training: Sequence[Span] | None = None) -> Statistics:
    """The statistics of the `training` frames, by default all. The pass checks every frame."""
    description, names = source.description, source.description.channel_names
    spans = defaultdict(list)
    for span in training or ():
        spans[span.trajectory].append(range(span.start, span.stop))
    if training is not None and not training:
        _warn(
            "There is no training split, so all frames set the statistics. Pass $statistics.",
            statistics=...,
        )
    trained, overall = (defaultdict[str, _Running](_Running) for _ in range(2))
    sizes = np.zeros((len(description.lengths), len(names)))
    previous: list[_Running] = []
    repeated, vanished, seen = [], dict[int, int](), b""
    for trajectory, frame in progress(
        "Statistics", sum(description.lengths), source.frames(), unit="frame"
    ):
        current, digest = [], hashlib.sha256()
        for field in (source.field(trajectory, frame, name) for name in names):
            current.append(_Running.of(field))
            digest.update(field.data)
        trains = not training or any(frame in frames for frames in spans[trajectory])
        for name, moments in zip(names, current, strict=True):
            overall[name].add(moments)
            if trains:
                trained[name].add(moments)
        sizes[trajectory] = np.maximum(sizes[trajectory], [abs(m.mean) + m.std for m in current])
        if frame and digest.digest() == seen and any(m.squares for m in current):
            repeated.append((trajectory, frame))
        if frame and any(
            was.count and not now.count for was, now in zip(previous, current, strict=True)
        ):
            vanished.setdefault(trajectory, frame)
        previous, seen = current, digest.digest()
    _warn_of_faults(description, sizes, repeated, vanished)
    if flat := [
        name
        for name in names
        if not trained[name].std
        and (overall[name].std or (not trained[name].count and overall[name].count))
    ]:
        _warn(
            f"{listing(flat)} did not vary in the training split, so all splits set those "
            "statistics."
        )
    chosen = {name: (overall if name in flat else trained)[name] for name in names}
    if huge := [name for name in names if not np.isfinite(chosen[name].std)]:
        raise DataError(
            f"{huge[0]} is too large to square. Leave out the run that blew up, with $select.",
            select=...,
        )
    return {name: Moments(moments.mean, moments.std) for name, moments in chosen.items()}


def measure_channel(source: Source, name: str, spans: Sequence[Span]) -> Moments:
    """One channel's statistics, from these frames alone."""
    total = _Running()
    for span in spans:
        for frame in range(span.start, span.stop):
            total.add(_Running.of(source.field(span.trajectory, frame, name)))
    return Moments(total.mean, total.std)


def _warn(message: str, **options: object) -> None:
    warnings.warn(DataWarning(message, **options), stacklevel=3)


def _warn_of_faults(
    description: Description,
    sizes: np.ndarray,
    repeated: list[tuple[int, int]],
    vanished: dict[int, int],
) -> None:
    def named(trajectory: int) -> str:
        return f"Trajectory {trajectory} ({description.origins[trajectory]})"

    typical = np.quantile(sizes, 0.5, axis=0, method="lower")
    blown = (sizes > BLOW_UP_FACTOR * typical) & (typical > 0)
    for trajectory in np.flatnonzero(blown.any(1))[:5].tolist():
        c = blown[trajectory].argmax()
        _warn(
            f"{named(trajectory)} may have blown up: {description.channels[c].name} reaches "
            f"{sizes[trajectory, c] / typical[c]:.3g} times its usual size, which distorts the "
            "statistics. Leave it out, with $select.",
            select=...,
        )
    for trajectory, frame in list(vanished.items())[:5]:
        _warn(f"{named(trajectory)} may have blown up: a field is all missing at frame {frame}.")
    if repeated:
        _warn(f"These (trajectory, frame) repeat the frame before them: {listing(repeated)}.")
