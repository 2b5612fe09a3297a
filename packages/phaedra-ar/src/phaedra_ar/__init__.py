"""The surrogate's networks: the draft of fields, and the GPT on amplitude and morphology tokens.

Shapes: B batch, T frames, C variables, h w the token grid, N sites, S a site's tokens, D width.
"""

from transformers import AutoConfig, AutoModelForCausalLM

from phaedra_ar.configuration import PRESETS, PhaedraARConfig
from phaedra_ar.errors import SurrogateError
from phaedra_ar.modeling import PhaedraForCausalLM
from phaedra_ar.networks.stock import StreamLogitsProcessor, embed_as_numbers
from phaedra_ar.tokens.layout import SequenceLayout, deinterleave, interleave
from phaedra_ar.tokens.vocabulary import StreamTable, Vocabulary

AutoConfig.register(PhaedraARConfig.model_type, PhaedraARConfig)
AutoModelForCausalLM.register(PhaedraARConfig, PhaedraForCausalLM)

__all__ = [
    "PRESETS",
    "PhaedraARConfig",
    "PhaedraForCausalLM",
    "SequenceLayout",
    "StreamLogitsProcessor",
    "StreamTable",
    "SurrogateError",
    "Vocabulary",
    "deinterleave",
    "embed_as_numbers",
    "interleave",
]
