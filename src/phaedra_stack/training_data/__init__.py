"""What a surrogate remembers of its training data, so that its scores can be honest."""

from phaedra_stack.training_data.record import FILE, TrainingData

__all__ = ["FILE", "TrainingData"]
