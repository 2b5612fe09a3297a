"""Turns physical fields into morphology and amplitude tokens, and back.

Shapes: B batch, C channels, D width, H W the field's grid, h w the token grid. Inside the
package a line is a plane of one row, and a volume a batch of planes.
"""

from transformers import AutoConfig, AutoModel

from phaedra_tokenizer.codecs.base import EFFORTS
from phaedra_tokenizer.codecs.stream import Stream
from phaedra_tokenizer.configuration import PRESETS, PhaedraConfig
from phaedra_tokenizer.errors import HubError, LicenceError, OutOfRangeWarning, TokenizerError
from phaedra_tokenizer.inference.preparation import MAX_VOLUME_POINTS
from phaedra_tokenizer.modeling import PhaedraTokenizer, TokenizerOutput
from phaedra_tokenizer.sharing.loading import bundled_names
from phaedra_tokenizer.sharing.provenance import Provenance
from phaedra_tokenizer.tokens import PhaedraTokens

AutoConfig.register(PhaedraConfig.model_type, PhaedraConfig)
AutoModel.register(PhaedraConfig, PhaedraTokenizer)

__all__ = [
    "EFFORTS",
    "MAX_VOLUME_POINTS",
    "PRESETS",
    "HubError",
    "LicenceError",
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
