"""Trains tokenizers and surrogates, both on one engine."""
