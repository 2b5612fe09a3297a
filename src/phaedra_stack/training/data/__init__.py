"""Turns token stores into the batches that a surrogate trains on."""
