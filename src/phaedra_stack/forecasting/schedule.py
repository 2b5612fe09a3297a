"""The steps that take a forecast to the times that are asked for."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phaedra_stack.conditioning.parameters import LEAD
from phaedra_stack.errors import UsageError
from phaedra_stack.surrogate.source import TrainedSource

# Times within this share of a step count as that step.
_TOLERANCE = 0.04


class Step(NamedTuple):
    """`time` is on the scale of `Description.times`. Only a `wanted` step's frame is handed out."""

    time: float
    length: float
    wanted: bool


def step_counts(intervals: np.ndarray, trained: TrainedSource, recorded: bool) -> list[int]:
    """Into how many equal steps, each within the trained range, each interval is divided.

    A solver's `recorded` step may be somewhat shorter than any in training.
    """
    low, high = trained.ranges[LEAD] if trained.takes_any_step else (1.0, 1.0)
    lengths = intervals / trained.time_step
    counts = [max(1, math.ceil(length / high - _TOLERANCE)) for length in lengths]
    for length, count, interval in zip(lengths, counts, intervals, strict=True):
        if length < low * (count - _TOLERANCE) / (1 + recorded):
            low, high = low * trained.time_step, high * trained.time_step
            steps = f"{low:g} to {high:g}" if trained.takes_any_step else f"{low:g}"
            raise UsageError(
                f"Two of the forecast's times are {interval:g} apart, which the model's steps of "
                f"{steps} do not add up to (dates count in seconds). Ask for $leads that they do, "
                "or train on such steps.",
                leads=...,
            )
    return counts


def steps_to(times: np.ndarray, intervals: np.ndarray, counts: list[int]) -> Iterator[Step]:
    for time, interval, count in zip(times, intervals, counts, strict=True):
        for left in range(count - 1, -1, -1):
            yield Step(time - left * interval / count, interval / count, not left)
