"""Finds the intermittent variables, such as rain, and the thresholds at which they are scored."""

from collections.abc import Sequence

import numpy as np

from phaedra_data.core.grid import Grid
from phaedra_stack.forecasting.inputs import MatchedInput

# Of the values above zero: light, moderate and heavy events.
QUANTILES = (0.5, 0.9, 0.99)
_WINDOWS = (1, 5, 15, 45)
# An intermittent variable is zero at this share of its points or more, and nowhere negative.
_DRY_SHARE = 0.1
# Packing leaves zeros off by up to this share of the largest value.
_ROUNDING = 1e-6
_SAMPLED_FRAMES, _SAMPLED_POINTS = 16, 2**16


def windows_of(grid: Grid) -> list[int]:
    """The sides of the neighbourhoods in which the FSS is taken, in points."""
    return [side for side in _WINDOWS if side <= max(grid.size)]


def event_thresholds(
    plan: MatchedInput, places: Sequence[tuple[int, int]]
) -> dict[str, list[float]]:
    """For each intermittent channel, from the true frames at `places`, so all models share them."""
    picks = np.random.default_rng(0).permutation(len(places))[:_SAMPLED_FRAMES]
    found = {}
    for channel in plan.predicted:
        samples = []
        for trajectory, frame in (places[pick] for pick in picks):
            field = plan.read(trajectory, [frame], [channel]).ravel()
            samples.append(field[:: (field.size // _SAMPLED_POINTS) | 1].copy())
        if thresholds := _thresholds(np.concatenate(samples)):
            found[channel.name] = thresholds
    return found


def _thresholds(values: np.ndarray) -> list[float]:
    values = values[~np.isnan(values)]
    zero = _ROUNDING * values.max(initial=0)
    wet = values[values > zero]
    if not 0 < len(wet) <= (1 - _DRY_SHARE) * len(values) or values.min() < -zero:
        return []
    return sorted({_round_below(level) for level in np.quantile(wet, QUANTILES)})


def _round_below(level: float) -> float:
    """The largest of ..., 0.5, 1, 2, 5, ... below it. So a mask of 0 and 1 is cut at one half."""
    decade = int(np.floor(np.log10(level)))
    rounds = (float(f"{digit}e{power}") for power in (decade - 1, decade) for digit in (1, 2, 5))
    return max(value for value in rounds if value < 0.999 * level)
