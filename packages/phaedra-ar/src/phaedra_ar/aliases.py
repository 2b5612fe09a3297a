"""The module paths of earlier releases, which go on giving the modules that took their place."""

MOVED_MODULES = {
    "frame": "networks.frame",
    "heads": "networks.heads",
    "layers": "networks.layers",
    "network": "networks.tokens",
    "site": "networks.site",
}
