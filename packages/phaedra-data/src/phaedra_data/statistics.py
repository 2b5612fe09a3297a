"""Each channel's mean and standard deviation: measured in one pass, or read from a file."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from phaedra_data.description import DECLARED_STATISTICS, Description, Moments, Statistics
from phaedra_data.errors import DataError, DataWarning
from phaedra_data.names import listing
from phaedra_data.progress import progress
from phaedra_data.source import Source
from phaedra_data.splits import Span

BLOW_UP_FACTOR = 30

# What the authors' weights expect. They divide by the deviation plus 1e-6.
_AUTHORS = {
    "CE-KH": {
        "rho": (0.75, 0.22776),
        "u": (-0.016416, 0.112602),
        "v": (0.00005, 0.044217),
        "p": (1.0, 0.0083488),
    },
    "CE-RP": {
        "rho": (1.25204, 0.54691),
        "u": (0.008658, 0.258274),
        "v": (0.00598424, 0.256082),
        "p": (0.208898, 0.114176),
    },
    "CE-CRP": {
        "rho": (0.548238, 0.322666),
        "u": (0.00042, 0.275455),
        "v": (0.0026327, 0.275455),
        "p": (0.552022, 0.169886),
    },
    "CE-RPUI": {
        "rho": (0.54368621, 0.36185354),
        "u": (-0.00332036, 0.2106914),
        "v": (0.00215155, 0.215305),
        "p": (0.5488216, 0.1998227),
    },
    "CE-Gauss": {
        "rho": (1.0, 0.120093),
        "u": (0.000182, 0.589859),
        "v": (0.0, 0.58203),
        "p": (2.51268, 0.414882),
    },
    "NS-Gauss": {"u": (0.0, 0.61475), "v": (0.0, 0.607624)},
    "NS-Sines": {"u": (0.0, 0.335339), "v": (0.0, 0.334732)},
}
PDEGYM_STATISTICS: dict[str, Statistics] = {
    name: {variable: Moments(mean, std + 1e-6) for variable, (mean, std) in table.items()}
    for name, table in _AUTHORS.items()
}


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
    spans = {span.trajectory: span for span in training or ()}
    if training is not None and not training:
        _warn("There is no training split, so all frames set the statistics. Pass --statistics.")
    trained, overall = (defaultdict[str, _Running](_Running) for _ in range(2))
    sizes = np.zeros((len(description.lengths), len(names)))
    previous: list[_Running] = []
    repeated, vanished = [], dict[int, int]()
    for trajectory, frame in progress(
        "Statistics", sum(description.lengths), source.frames(), unit="frame"
    ):
        current = [_Running.of(source.field(trajectory, frame, name)) for name in names]
        span = spans.get(trajectory)
        for name, moments in zip(names, current, strict=True):
            overall[name].add(moments)
            if not training or (span and span.start <= frame < span.stop):
                trained[name].add(moments)
        sizes[trajectory] = np.maximum(sizes[trajectory], [abs(m.mean) + m.std for m in current])
        if frame and current == previous and any(m.squares for m in current):
            repeated.append((trajectory, frame))
        if frame and any(
            was.count and not now.count for was, now in zip(previous, current, strict=True)
        ):
            vanished.setdefault(trajectory, frame)
        previous = current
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
            f"{huge[0]} is too large to square. Leave out the run that blew up, with --select."
        )
    return {name: Moments(moments.mean, moments.std) for name, moments in chosen.items()}


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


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
            "statistics. Leave it out, with --select."
        )
    for trajectory, frame in list(vanished.items())[:5]:
        _warn(f"{named(trajectory)} may have blown up: a field is all missing at frame {frame}.")
    if repeated:
        _warn(f"These (trajectory, frame) repeat the frame before them: {listing(repeated)}.")


def declared_statistics(description: Description) -> Statistics | None:
    """The attributes `global_mean` and `global_std`, if every variable has them."""
    attrs = {c.name: description.variables[c.variable].attrs for c in description.channels}
    declared = {name: [own.get(key) for key in DECLARED_STATISTICS] for name, own in attrs.items()}
    numbers = all(isinstance(value, int | float) for pair in declared.values() for value in pair)
    return {name: _moments(name, *pair) for name, pair in declared.items()} if numbers else None


def read_statistics(file: Path) -> Statistics:
    """JSON or YAML: `u: {mean: 0, std: 1}`, or The Well's `mean: {u: 0}` and `std: {u: 1}`."""
    try:
        table = yaml.safe_load(file.read_bytes())
        table = {
            str(key).lower() if str(key).lower() in ("mean", "std") else str(key): value
            for key, value in table.items()
        }
        if "mean" in table and "std" in table:
            table = {
                name: {"mean": mean, "std": table["std"][name]}
                for name, mean in table["mean"].items()
            }
        statistics = {}
        for name, entry in table.items():
            pair: Mapping[str, Any] = {key.lower(): value for key, value in entry.items()}
            for index in np.ndindex(np.shape(pair["mean"])):
                label = "_".join(filter(None, (str(name), "".join("xyz"[i] for i in index))))
                statistics[label] = _moments(
                    label, *(np.array(pair[key])[index] for key in ("mean", "std"))
                )
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DataError(
            f"{file} does not hold statistics ({' '.join(str(error).split())}). Write a line for "
            "each channel, such as  u: {mean: 0.0, std: 1.5}"
        ) from error
    return statistics


def _moments(name: str, mean: Any, std: Any) -> Moments:
    moments = Moments(float(mean), float(std))
    if not np.isfinite(moments).all() or moments.std < 0:
        raise DataError(
            f"{name} has the mean {mean} and the std {std}, which must be finite and not negative"
        )
    return moments
