"""What the tokens of a store lose, measured as it is written, and what would lose less."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phaedra_data import DataWarning
from phaedra_data.core.description import Statistics
from phaedra_data.core.names import listing
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.store.manifest import Fidelity
from phaedra_stack.stores import dry
from phaedra_tokenizer import PhaedraTokenizer

# An error above either share gets a warning.
SHARE_OF_CHANGE, SHARE_OF_DEVIATION = 0.25, 0.05
# The change between frames is measured at about this many points of each field.
_CHANGE_POINTS = 2**12
_BEST_EFFORT, _GAIN_OF_EFFORT = 3, 1.1


@dataclass
class Tally:
    """Sums for each channel, which shards add up.

    Attributes:
        errors: The scores of each field.
        squares: The mean squares of each field's `error` and `change`, and its corrections' `bits`.
        signs: How many points were `dry`, and how many fields had any `negative` one.
        below: For each of `dry.THRESHOLDS`, the points of fields with dry ones that decode below.
    """

    errors: Averages = field(default_factory=Averages)
    squares: Averages = field(default_factory=Averages)
    signs: dict[str, np.ndarray] = field(default_factory=dict)
    below: dict[str, np.ndarray] = field(default_factory=dict)
    _last: dict[str, tuple[tuple[int, int], np.ndarray]] = field(default_factory=dict)

    def add_dry(
        self, name: str, std: float, fields: np.ndarray, restored: np.ndarray, zeros: np.ndarray
    ) -> None:
        """Takes one channel [T, *grid], and what its tokens alone decode to."""
        counts = np.count_nonzero(zeros), np.fmin.reduce(fields, None) < -dry.ROUNDING * std
        _add_to(self.signs, {name: counts})
        if counts[0]:
            has_dry = zeros.reshape(len(zeros), -1).any(1)
            _add_to(self.below, {name: dry.count_below(restored[has_dry], std)})

    def add(
        self,
        name: str,
        std: float,
        frames: Sequence[tuple[int, int]],
        fields: np.ndarray,
        restored: np.ndarray,
        correction_bytes: int,
    ) -> None:
        """Takes one channel [T, *grid], and what the store decodes it to."""
        self.squares.merge({name: {"bits": [8.0 * correction_bytes, float(fields.size)]}})
        for truth, estimate in zip(fields, restored, strict=True):
            scores = pointwise_errors(truth, estimate, std)
            self.errors.add(name, scores)
            self.squares.add(name, {"error": (scores["nrmse"] / 100) ** 2})
        self._add_changes(name, std, frames, fields)

    def _add_changes(
        self, name: str, std: float, frames: Sequence[tuple[int, int]], fields: np.ndarray
    ) -> None:
        flat = fields.reshape(len(fields), -1)
        stride = flat.shape[1] // _CHANGE_POINTS + 1
        # A stride that shares a factor with the grid would see a few columns only.
        while math.gcd(stride, flat.shape[1]) > 1:
            stride += 1
        samples = flat[:, ::stride].astype(float)
        last, before = self._last.get(name, ((-1, -1), samples[0]))
        self._last[name] = frames[-1], samples[-1]
        follows = (np.diff([last, *frames], axis=0) == (0, 1)).all(1)
        changes = np.diff(samples, axis=0, prepend=before[None])[follows] / (std or 1)
        total, count = np.nansum(changes**2), np.count_nonzero(changes == changes)
        self.squares.merge({name: {"change": [float(total), float(count)]}})

    def to_json(self) -> dict[str, Any]:
        arrays = {
            key: {name: counts.tolist() for name, counts in getattr(self, key).items()}
            for key in ("signs", "below")
        }
        return {"errors": self.errors.sums, "squares": self.squares.sums, **arrays}

    def merge(self, record: Mapping[str, Any]) -> None:
        self.errors.merge(record["errors"])
        self.squares.merge(record["squares"])
        _add_to(self.signs, record["signs"])
        _add_to(self.below, record["below"])

    def fidelity(self, statistics: Statistics, non_negative: set[str]) -> dict[str, Fidelity]:
        found = {}
        for name, squares in self.squares.by_channel().items():
            std, (dry_points, negative_fields) = statistics[name].std, self.signs[name]
            error, change = (
                None if (square := squares[key]) is None else std * math.sqrt(square)
                for key in ("error", "change")
            )
            has_dry = dry_points and (name in non_negative or not negative_fields)
            threshold = dry.fitted_threshold(self.below[name], dry_points, std) if has_dry else None
            found[name] = Fidelity(error, change, threshold, squares.get("bits") or 0.0)
        return found


def _add_to(totals: dict[str, np.ndarray], counts: Mapping[str, Any]) -> None:
    for name, more in counts.items():
        totals[name] = totals.get(name, 0) + np.array(more, np.int64)


def warn_of_large_errors(
    fidelity: Mapping[str, Fidelity],
    statistics: Statistics,
    tokenizer: PhaedraTokenizer,
    effort: int,
) -> None:
    """One warning, with the figures of the channel that is furthest over its bound."""
    faults = {}
    for name, measured in fidelity.items():
        bounds = (
            (measured.rms_change, SHARE_OF_CHANGE, "typical change between frames"),
            (statistics[name].std, SHARE_OF_DEVIATION, "standard deviation"),
        )
        error = measured.rms_error or 0.0
        over = [
            (error / size / share, f"{error / size:.0%} of its {what}")
            for size, share, what in bounds
            if size and error > share * size
        ]
        if over:
            figures = " and ".join(text for _, text in over)
            faults[name] = max(over)[0], f"the RMS error of {name}, {error:.3g}, is {figures}"
    if faults:
        excess, worst = max(faults.values())
        advice, options = _better(tokenizer, effort, excess)
        message = f"The tokens lose much of {listing(faults)}: {worst}. {advice}"
        warnings.warn(DataWarning(message, **options), stacklevel=3)


def _better(tokenizer: PhaedraTokenizer, effort: int, excess: float) -> tuple[str, dict[str, Any]]:
    """The cheapest choice that is likely to bring an error of `excess` times its bound under it."""
    config = tokenizer.config
    can_search = effort < _BEST_EFFORT and _BEST_EFFORT in tokenizer.efforts
    can_refine = config.patch_size > 2 and config.rank == 2
    if can_search and (excess < _GAIN_OF_EFFORT or not can_refine):
        advice = "$effort would do a little better, and $max_error keeps any bound."
        return advice, {"effort": _BEST_EFFORT, "max_error": ...}
    if can_refine:
        finer = "physics-4x4" if config.patch_size > 4 and excess < 2 else "physics-2x2"
        return "$tokenizer would do better, with more tokens.", {"tokenizer": finer}
    advice = "$max_error keeps any bound, and train-tokenizer tunes the tokens to this data."
    return advice, {"max_error": ...}
