"""Tells a set of forecasts from one series that short forecasts make up, as in a reanalysis."""

from collections.abc import Collection

import numpy as np


def continue_each_other(frames: Collection[tuple[float, float]], instantaneous: bool) -> bool:
    """Whether forecasts are one series in their valid times, such as ERA5's hourly rain.

    Args:
        frames: The start and the lead time of each frame, in seconds.
        instantaneous: The fields are states, and not sums or means over a period. Runs of states
            that all have the same lead times are forecasts, even if each ends as the next begins.
    """
    starts, leads = (np.unique(column) for column in np.transpose(list(frames)))
    if len(starts) < 2 or leads[0] == 0 or len({s + t for s, t in frames}) < len(frames):
        return False
    alike = len(frames) == len(starts) * len(leads)
    adjoining = np.diff(starts).min() <= leads[-1]
    return len(leads) == 1 or bool(adjoining and not (alike and instantaneous))
