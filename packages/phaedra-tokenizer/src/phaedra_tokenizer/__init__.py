"""Turns 2-D physical fields into morphology and amplitude tokens, and back.

Shapes: B batch, C channels, D width, H W the field's grid, h w the token grid.
"""

from transformers import AutoConfig, AutoModel

from phaedra_tokenizer.configuration import PRESETS, PhaedraConfig
from phaedra_tokenizer.errors import OutOfRangeWarning, TokenizerError
from phaedra_tokenizer.loading import bundled_names
from phaedra_tokenizer.modeling import PhaedraTokenizer, TokenizerOutput
from phaedra_tokenizer.provenance import Provenance
from phaedra_tokenizer.tokens import PhaedraTokens, Stream

AutoConfig.register(PhaedraConfig.model_type, PhaedraConfig)
AutoModel.register(PhaedraConfig, PhaedraTokenizer)

__all__ = [
    "PRESETS",
    "OutOfRangeWarning",
    "PhaedraConfig",
    "PhaedraTokenizer",
    "PhaedraTokens",
    "Provenance",
    "Stream",
    "TokenizerError",
    "TokenizerOutput",
    "bundled_names",
]
