"""Joins data, tokenizer and surrogate: forecasts, training and the command line."""

import lazy_loader

# The names are listed in __init__.pyi. Loading them on use keeps `phaedra --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
