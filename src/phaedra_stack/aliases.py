"""The import paths of earlier releases, each of which gives the module that took its place."""

# Old name: new name, both within this package.
MOVED: dict[str, str] = {
    "channels": "stores.channels",
    "decoding": "stores.decoding",
    "encoding": "stores.encoding",
    "provenance": "stores.provenance",
    "statistics": "stores.statistics",
    "forecasting.loading": "training.loading",
    "forecasting.sources": "conditioning.sources",
    "training.clock": "training.timer",
    "hub": "sharing.hub",
}
