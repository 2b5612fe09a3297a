"""The import paths of earlier releases, each of which gives the module that took its place."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Old name: new name, both within this package.
MOVED: dict[str, str] = {
    "channels": "stores.channels",
    "decoding": "stores.decoding",
    "encoding": "stores.encoding",
    "provenance": "stores.provenance",
    "statistics": "stores.statistics",
    "hub": "sharing.hub",
}


class MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        return ModuleSpec(fullname, self) if package == __package__ and name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        new = MOVED[module.__name__.partition(".")[2]]
        sys.modules[module.__name__] = import_module(f"{__package__}.{new}")
