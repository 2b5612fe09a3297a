"""The network of the bundled tokenizers, which takes shape-gain quantisation literally."""
