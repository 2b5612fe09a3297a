"""Joins data, tokenizer and surrogate. Each command is a function here, of the same name."""

import lazy_loader

# The names are listed in __init__.pyi. Loading them on use keeps `phaedra --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
