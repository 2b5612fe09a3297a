"""Metrics of the paper's SM.3, taken field by field and averaged as the fields stream by."""

import numpy as np

from phaedra_data.metrics.averages import Averages
from phaedra_data.metrics.local_variance import local_variance_error
from phaedra_data.metrics.pointwise import pointwise_errors
from phaedra_data.metrics.spectral import energy_spectrum, spectral_errors
from phaedra_data.metrics.usage import TokenUsage

__all__ = [
    "Averages",
    "TokenUsage",
    "energy_spectrum",
    "field_errors",
    "local_variance_error",
    "pointwise_errors",
    "spectral_errors",
]


def field_errors(truth: np.ndarray, estimate: np.ndarray, std: float) -> dict[str, float]:
    """Every metric of one field of any rank, in physical units. NaN where one is undefined."""
    variance = {"local_variance_error": local_variance_error(truth, estimate)}
    return pointwise_errors(truth, estimate, std) | variance | spectral_errors(truth, estimate)
