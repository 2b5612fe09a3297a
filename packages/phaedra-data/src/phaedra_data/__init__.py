"""Per-channel datasets from scientific files, token stores, metrics and simulators.

Shapes: T frames, C channels, H W the field's grid, h w the token grid.
"""

import lazy_loader

# The names are listed in __init__.pyi. Loading them on use keeps torch out of solver processes.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
