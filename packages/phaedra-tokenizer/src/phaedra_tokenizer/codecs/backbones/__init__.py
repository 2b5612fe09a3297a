"""Encoders and decoders: the paper's, and a compact one on the token grid."""

from types import ModuleType

from phaedra_tokenizer.codecs.backbones import compact, paper
from phaedra_tokenizer.configuration import PhaedraConfig


def backbone_of(config: PhaedraConfig) -> ModuleType:
    """The module with the config's `Encoder`, `Decoder` and `Stack`."""
    return paper if config.backbone == "paper" else compact
