"""The module paths of earlier releases, which go on giving the modules that took their place."""

import sys
from importlib import import_module

MOVED = {
    "frame": "networks.frame",
    "heads": "networks.heads",
    "layers": "networks.layers",
    "network": "networks.tokens",
    "site": "networks.site",
}


def install(package: str) -> None:
    sys.modules |= {
        f"{package}.{old}": import_module(f".{new}", package) for old, new in MOVED.items()
    }
