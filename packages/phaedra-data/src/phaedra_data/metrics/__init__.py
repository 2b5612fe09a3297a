"""Metrics of the paper's SM.3, taken field by field and averaged as the fields stream by."""

from phaedra_data.metrics.averages import Averages
from phaedra_data.metrics.pointwise import pointwise_errors

__all__ = ["Averages", "pointwise_errors"]
