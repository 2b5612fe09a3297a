"""PDEgym-style data: the paper's training families and its out-of-distribution ones."""

from phaedra_data.simulate.families import FAMILIES, TRAINING_FAMILIES
from phaedra_data.simulate.run import simulate

__all__ = ["FAMILIES", "TRAINING_FAMILIES", "simulate"]
