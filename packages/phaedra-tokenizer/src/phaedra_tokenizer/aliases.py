"""Keeps the import paths of earlier releases alive."""

import sys
from importlib import import_module

_BACKBONES = ("", ".compact", ".paper")
_BOTTLENECKS = ("", ".base", ".codebooks", ".continuous", ".dual_fsq", ".multiscale_fsq")
MOVED = {
    **{f"backbones{part}": f"codecs.backbones{part}" for part in _BACKBONES},
    **{f"bottlenecks{part}": f"codecs.bottlenecks{part}" for part in _BOTTLENECKS},
    "bottlenecks.two_level": "codecs.bottlenecks.two_level",
    "codec": "codecs.autoencoder",
    "fsq": "codecs.fsq",
    "shape_gain": "codecs.shape_gain",
    "shape_gain.codec": "codecs.shape_gain.codec",
    "shape_gain.outline": "codecs.shape_gain.outlining",
    "shape_gain.stages": "codecs.shape_gain.stages",
    "holes": "inference.holes",
    "parallel": "inference.parallel",
    "passes": "inference.batching",
    "preparation": "inference.preparation",
    "tiling": "inference.tiling",
    "authors": "sharing.authors",
    "hub": "sharing.hub",
    "loading": "sharing.loading",
    "provenance": "sharing.provenance",
    "publishing": "sharing.publishing",
}


def install(package: str) -> None:
    for old, new in MOVED.items():
        module = sys.modules[f"{package}.{old}"] = import_module(f"{package}.{new}")
        parent, _, name = f"{package}.{old}".rpartition(".")
        setattr(sys.modules[parent], name, module)
