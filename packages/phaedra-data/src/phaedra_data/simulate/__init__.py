"""Simulated data: the paper's PDEgym-style families, a corpus to pretrain on, lines and volumes."""

from phaedra_data.simulate.families import (
    CORPUS_FAMILIES,
    FAMILIES,
    PAPER_FAMILIES,
    TRAINING_FAMILIES,
)
from phaedra_data.simulate.run import simulate

__all__ = ["CORPUS_FAMILIES", "FAMILIES", "PAPER_FAMILIES", "TRAINING_FAMILIES", "simulate"]
