"""Finds the corrections that a field needs beside its tokens, and applies them in decoding."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phaedra_data import Description
from phaedra_data.core.description import Channel
from phaedra_data.store.corrections import Correction, differences
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.class_maps import is_class_map
from phaedra_stack.stores.dry import restore_dry

# A value this many deviations from the mean is kept exactly, if the tokens miss it by this share.
EXTREME, EXTREME_ERROR = 6, 0.01
# The tokens ring around such a value. Errors above both this share of the deviation and this many
# times the field's mean error are then corrected too.
RINGING, RINGING_OVER_MEAN = 0.02, 10
# What another machine or batch may change in a decoded field, as a share of its largest anomaly.
DECODING_NOISE = 2**-15
# Leaves room in 64 bits for the second differences of a volume's counts.
_LARGEST_COUNT = 2**52


@dataclass(frozen=True)
class Corrector:
    """Corrects the fields of one channel.

    Attributes:
        max_error: The bound at every point. Infinity turns every correction off.
        rms_error: Without a bound, a field with a larger RMS error is corrected to about this one.
    """

    description: Description
    channel: Channel
    max_error: float | None = None
    rms_error: float | None = None

    @cached_property
    def _dtype(self) -> np.dtype:
        return np.dtype(self.description.variables[self.channel.variable].dtype)

    def apply(
        self, correction: Correction, decoded: np.ndarray, dry: np.ndarray | None
    ) -> np.ndarray:
        """Returns the corrected field, from one that has its holes and dry points."""
        counts, exact, values = correction.unpacked(decoded.shape)
        field = decoded.astype(self._dtype)
        if counts is not None:
            field = self._stepped(field, counts, correction.step, correction.order, dry)
        field[exact] = values
        return field

    def correct(self, truth: np.ndarray, decoded: np.ndarray, dry: np.ndarray) -> Correction | None:
        """Returns what the field needs, if anything, and applies that to `decoded` in place."""
        if self.max_error == math.inf:
            return None
        truth, field = (values.astype(self._dtype, copy=False) for values in (truth, decoded))
        bounds = self.channel.bounds
        wanted = np.clip(truth, *bounds) if np.isfinite(bounds).any() else truth
        attrs = self.description.variables[self.channel.variable].attrs
        counts, step, order = None, 0.0, 0
        if self.max_error == 0 or is_class_map(truth, attrs):
            # Also those that are right here, since another machine's last digits differ.
            exact = ~np.isnan(truth)
        elif self.max_error is not None:
            noise = self._noise(field)
            if self._beyond_bound(truth, field, noise).any():
                counts, step, order = self._cheapest(wanted, field, self.max_error, noise)
            if counts is not None:
                field = self._stepped(field, counts, step, order, dry)
            exact = self._beyond_bound(truth, field, 0 if order else noise)
        else:
            exact = self._extremes(wanted, field)
            if self.rms_error and _rms(np.where(exact, 0, wanted - field)) > self.rms_error:
                # Errors that are spread evenly within a bound have an RMS of that over root 3.
                bound = math.sqrt(3) * self.rms_error
                counts, step, order = self._cheapest(wanted, field, bound, self._noise(field))
            if counts is not None:
                field = self._stepped(field, counts, step, order, dry)
                exact = self._extremes(wanted, field)
        if counts is None and not exact.any():
            return None
        decoded[...] = np.where(exact, wanted, field)
        stored = None if counts is None else differences(counts, order)
        return Correction.of(wanted, exact, stored, step, order)

    def check_limits(self, truth: np.ndarray) -> None:
        """Refuses values so far outside the declared limits that the bound cannot hold as well."""
        if self.max_error is None:
            return
        truth = truth.astype(self._dtype, copy=False)
        excess = np.abs(truth.astype(float) - np.clip(truth, *self.channel.bounds))
        if (excess > self.max_error).any():
            low, high = self.channel.bounds
            raise UsageError(
                f"{self.channel.name} has the value {truth.flat[np.nanargmax(excess)]:g}, and "
                f"decoding keeps it within its declared limits, {low:g} to {high:g}. So its error "
                f"cannot stay within {self.max_error:g}. Widen the limits ($bounds, $non_negative "
                "or the file's valid range), or give a larger $max_error.",
                **dict.fromkeys(("bounds", "non_negative", "max_error"), ...),
            )

    def _stepped(
        self, field: np.ndarray, counts: np.ndarray, step: float, order: int, dry: np.ndarray | None
    ) -> np.ndarray:
        # Zero times the decoded field still marks its holes.
        stepped = (counts * step + (0 * field if order else field)).astype(self._dtype)
        np.clip(stepped, *self.channel.bounds, out=stepped)
        if dry is not None:
            restore_dry(stepped, dry, stepped.ndim)
        return stepped

    def _noise(self, field: np.ndarray) -> float:
        """How far the corrected field may be from this one when it is decoded elsewhere."""
        mean, std = self.description.statistics[self.channel.name]
        return DECODING_NOISE * max(std, _largest(field - mean)) + 2 * self._spacing(field)

    def _spacing(self, field: np.ndarray) -> float:
        return float(np.finfo(self._dtype).eps) * _largest(field)

    def _beyond_bound(self, truth: np.ndarray, field: np.ndarray, noise: float) -> np.ndarray:
        return np.abs(truth.astype(float) - field) > (self.max_error or 0) - noise

    def _cheapest(
        self, wanted: np.ndarray, field: np.ndarray, bound: float, noise: float
    ) -> tuple[np.ndarray | None, float, int]:
        """Returns the counts, step and order that keep the bound in the fewest bits.

        Counts that replace the decoded field need no room for its noise, so they serve any bound.
        """
        choices, rounding = [], self._spacing(wanted)
        if (step := 2 * (bound - noise - rounding)) > bound:
            residual = np.nan_to_num(wanted.astype(float) - field)
            if _largest(residual) < _LARGEST_COUNT * step:
                choices.append((np.rint(residual / step).astype(np.int64), step, 0))
        step = max(2 * (bound - rounding), bound)
        if _largest(wanted) < _LARGEST_COUNT * step:
            counts = np.rint(_continued(wanted).astype(float) / step).astype(np.int64)
            choices += [(counts, step, order) for order in (1, 2)]
        return min(choices, key=_cost) if choices else (None, 0.0, 0)

    def _extremes(self, wanted: np.ndarray, field: np.ndarray) -> np.ndarray:
        """The far-out points that the tokens clip or blunt, and the ringing around them."""
        mean, std = self.description.statistics[self.channel.name]
        missed = (wanted < mean - EXTREME * std) | (wanted > mean + EXTREME * std)
        if not missed.any():
            return missed
        error = np.abs(wanted - field)
        missed[missed] = error[missed] > EXTREME_ERROR * np.abs(wanted[missed] - mean)
        # The ringing itself raises the first mean.
        for _ in range(2):
            if missed.any() and (others := ~missed & (error > 0)).any():
                missed |= error > max(RINGING * std, RINGING_OVER_MEAN * error[others].mean())
        return missed


def _cost(choice: tuple[np.ndarray, float, int]) -> float:
    """Grows with the bits that the counts take."""
    counts, _, order = choice
    return float(np.log1p(np.abs(differences(counts, order)), dtype=np.float32).sum())


def _continued(field: np.ndarray) -> np.ndarray:
    """Each hole gets the last value before it, so that differences stay small."""
    if not (holes := np.isnan(field.ravel())).any():
        return field
    last = np.maximum.accumulate(np.where(holes, 0, np.arange(field.size)))
    return np.nan_to_num(field.ravel()[last]).reshape(field.shape)


def _largest(values: np.ndarray) -> float:
    return float(np.fmax.reduce(np.abs(values), None, initial=0))


def _rms(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return math.sqrt(np.square(known, dtype=float).sum() / max(1, known.size))
