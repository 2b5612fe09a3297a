"""Any causal language model of transformers as a surrogate, on the same interleaved ids."""

from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedModel,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from phaedra_ar.errors import SurrogateError
from phaedra_ar.tokens.layout import SequenceLayout
from phaedra_ar.tokens.vocabulary import SPECIAL_TOKENS

# The logits of this many tokens take 0.6 GB, and their gradient as much again.
MAX_LENGTH = 2**14
SMALL = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
SMALL |= {"intermediate_size": 192, "num_key_value_heads": 4, "head_dim": 16}


def is_stock(name: str) -> bool:
    return name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or name.endswith(".json")


def stock_model(name: str, layout: SequenceLayout, context: int, **extra: Any) -> PreTrainedModel:
    """An untrained model: a small one of a type such as `llama`, or that of a `config.json`."""
    length, ids = (context + 1) * layout.frame_length, sum(layout.streams.values())
    if length > MAX_LENGTH:
        raise SurrogateError(
            f"{context + 1} frames are {length:,} tokens, and a stock language model takes up to "
            f"{MAX_LENGTH:,}. Use a smaller grid or a coarser tokenizer, or the preset small."
        )
    if name.endswith(".json"):
        if not Path(name).is_file():
            raise SurrogateError(f"{name} does not exist. Name a language model's config.json.")
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    else:
        defaults = AutoConfig.for_model(name)
        small = {key: size for key, size in SMALL.items() if hasattr(defaults, key)}
        config = AutoConfig.for_model(name, **small)
    special = {f"{token}_id": ids + i for i, token in enumerate(SPECIAL_TOKENS)}
    sizes = {"vocab_size": ids + len(special), "max_position_embeddings": length}
    config.update(special | sizes | {"context": context, "dtype": torch.float32} | extra)
    return AutoModelForCausalLM.from_config(config, trust_remote_code=False)


class StreamLogitsProcessor(LogitsProcessor):
    """For `generate`: rules out every id that is not of the stream that comes next."""

    def __init__(self, layout: SequenceLayout) -> None:
        self.ends = list(accumulate(layout.streams.values(), initial=0))

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        stream = input_ids.shape[1] % (len(self.ends) - 1)
        ids = torch.arange(scores.shape[1], device=scores.device)
        outside = (ids < self.ends[stream]) | (ids >= self.ends[stream + 1])
        return scores.masked_fill(outside, -torch.inf)


class _Chooser(LogitsProcessor):
    """Leaves one id: a given, or a quantile. Without quantiles, the likeliest of many digits."""

    def __init__(
        self, layout: SequenceLayout, known: Tensor, quantiles: list[Tensor] | None
    ) -> None:
        self.layout, self.known, self.quantiles = layout, known, quantiles

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        position = input_ids.shape[1] % self.layout.frame_length
        token, stream = divmod(position, len(self.layout.streams))
        if token % len(self.layout.variables) < len(self.layout.givens):
            chosen = self.known[:, position]
        elif self.quantiles or list(self.layout.streams)[stream] == "amplitude":
            share = self.quantiles[stream].flatten(1, -2)[:, token, :1] if self.quantiles else 0.5
            total = scores.double().softmax(-1).cumsum(-1)
            share = torch.as_tensor(share).to(total).clamp(1e-9, 1 - 1e-9)
            chosen = (total < share).sum(-1)
        else:
            chosen = scores.argmax(-1)
        return torch.full_like(scores, -torch.inf).scatter(1, chosen[:, None], 0.0)


def next_frame(
    model: Any,
    context: Tensor,
    layout: SequenceLayout,
    parameters: Tensor | None,
    givens: Tensor | None,
    quantiles: list[Tensor] | None = None,
) -> Tensor:
    """Does what `generation.next_frame` does, but token by token and without parameters."""
    input_ids, known = layout.to_sequence(context), context[:, -1:].clone()
    if givens is not None:
        known[:, 0, ..., : len(layout.givens), :] = givens
    chooser = _Chooser(layout, layout.to_sequence(known), quantiles)
    ids = model.generate(
        input_ids,
        attention_mask=torch.ones_like(input_ids),
        max_new_tokens=layout.frame_length,
        do_sample=False,
        use_cache=True,
        logits_processor=LogitsProcessorList([StreamLogitsProcessor(layout), chooser]),
    )
    return layout.to_sites(ids[:, -layout.frame_length :])[:, 0]
