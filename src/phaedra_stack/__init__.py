"""Joins data, tokenizer and surrogate. Each command is a function here, of the same name."""

import lazy_loader

from phaedra_data.aliases import install_aliases
from phaedra_stack.aliases import MOVED

# The names are listed in __init__.pyi. Loading them on use keeps `phaedra --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
install_aliases(__name__, MOVED)
