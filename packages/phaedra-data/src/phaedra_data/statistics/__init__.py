"""Each channel's mean and standard deviation, measured or published."""

from phaedra_data.statistics.measured import measure_statistics

__all__ = ["measure_statistics"]
