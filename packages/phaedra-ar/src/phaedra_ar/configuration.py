"""The surrogate's settings, and the named presets."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any

from transformers import PreTrainedConfig

from phaedra_ar.errors import SurrogateError
from phaedra_ar.tokens.layout import SequenceLayout
from phaedra_ar.tokens.vocabulary import SPECIAL_TOKENS

FORMAT_VERSION = 3
PLACEHOLDER = "unnamed:"
NETWORK_SIZES = (
    *("hidden_size", "num_hidden_layers", "attention_every", "attention_heads", "attention_group"),
    *("filtered_channels", "site_size", "site_layers"),
    *("filter_every", "filter_sides", "gated_mlps", "patches_overlap"),
)
# What a new network has unless its preset says otherwise. The config's own are those of format 1.
NEW_DEFAULTS: dict[str, Any] = {
    "attention_every": 0,
    "filter_every": 2,
    "gated_mlps": True,
    "patches_overlap": True,
}
PRESETS: dict[str, dict[str, Any]] = {
    "small": {},
    "base": {"hidden_size": 96, "filtered_channels": 24},
    "medium": {
        "hidden_size": 192,
        "num_hidden_layers": 10,
        "attention_every": 3,
        "attention_heads": 4,
    }
    | {"filtered_channels": 32, "site_size": 64},
    "large": {
        "hidden_size": 768,
        "num_hidden_layers": 20,
        "attention_every": 1,
        "attention_heads": 12,
    }
    | {"attention_group": 1, "filtered_channels": 96, "site_size": 256, "site_layers": 3},
}


class PhaedraARConfig(PreTrainedConfig):
    """A frame transformer under a site transformer.

    Args:
        hidden_size, num_hidden_layers: The frame transformer's width, and its local blocks.
        attention_every, filter_every: Blocks for each attention layer and for each Fourier
            filter, or 0 for none.
        attention_group: Sites a side that attention treats as one.
        filtered_channels: Channels that a block passes through its Fourier filter.
        filter_sides: The sites along each axis whose every mode has an entry in a filter's table.
        gated_mlps: The frame transformer's MLPs multiply two halves, in place of a GELU.
        context: The frames that a prediction sees.
        stream_names, stream_levels: Each stream's name, and the levels of its digits.
        variable_names, parameter_names: The names that have embeddings. Fine-tuning adds more.
        grid, variables, givens, periodic, parameters, coarse_to_fine: The default `SequenceLayout`.
        parameter_defaults: Values for a call that passes no `parameters`.
        tokenizer_fingerprint: That of the tokenizer whose ids the model was trained on.
        parameter_ranges: In a window's order, each parameter's name and the values in the data's
            units that the model sees as -1 and 1.
        window_variables: The variables in the order of a store's window, if not the layout's.
        drafts: The frame transformer reads decoded fields and drafts the next one. Such a model
            needs its tokenizer. Otherwise it reads the ids themselves.
        network_version: 1 for the GPT and the draft's token head of formats 1 and 2.
        merged_sites: The sites along each axis that the GPT's frame transformer takes as one.
        patches_overlap: Each site of a draft writes to half of its neighbours' patches too.
            Otherwise a forecast averages several passes with shifted patches.
        reads_noise: The draft has weights that make members of noise.
        largest_state: The root mean square at which a trained draft's state is cut off at each
            site. Its products of fields would explode on an input far beyond the training data.
        linear_paths: The `PriorShape` of each training source of a model that drafts.
        task: What it was trained for: `forecast`, `map` or `fill`.
        reads_unnamed: It has learnt to read an unknown source's dynamics from the context.
        laws: For each equation that it was pretrained on by number, its variables' placeholders.
    """

    model_type = "phaedra_ar"

    format_version: int = FORMAT_VERSION
    hidden_size: int = 64
    num_hidden_layers: int = 6
    attention_every: int = 6
    attention_heads: int = 2
    attention_group: int = 4
    filtered_channels: int = 16
    filter_every: int = 1
    filter_sides: list[int] = field(default_factory=list)
    gated_mlps: bool = False
    site_size: int = 32
    site_layers: int = 1
    context: int = 1
    stream_names: list[str] = field(default_factory=lambda: ["amplitude", "morphology"])
    stream_levels: list[list[int]] = field(
        default_factory=lambda: [[1024], [5, 4, 4, 3, 3, 3, 2, 2]]
    )
    variable_names: list[str] = field(default_factory=list)
    parameter_names: list[str] = field(default_factory=list)
    grid: list[int] = field(default_factory=lambda: [32, 32])
    variables: list[str] = field(default_factory=lambda: ["u", "v"])
    givens: list[str] = field(default_factory=list)
    periodic: list[bool] = field(default_factory=lambda: [False, False])
    parameters: list[str] = field(default_factory=list)
    coarse_to_fine: bool = False
    parameter_defaults: dict[str, float] = field(default_factory=dict)
    tokenizer_fingerprint: str | None = None
    vocab_size: int = 0
    parameter_ranges: list[list[Any]] = field(default_factory=list)
    window_variables: list[str] = field(default_factory=list)
    drafts: bool = False
    network_version: int = 2
    merged_sites: list[int] = field(default_factory=list)
    patches_overlap: bool = False
    reads_noise: bool = False
    largest_state: float | None = None
    linear_paths: list[dict[str, Any]] = field(default_factory=list)
    task: str = "forecast"
    reads_unnamed: bool = False
    laws: list[list[str]] = field(default_factory=list)

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise SurrogateError(
                f"This model has format {self.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade phaedra-ar."
            )
        inherited = {*vars(PreTrainedConfig()), "model_type", "name_or_path", "attn_implementation"}
        unknown = sorted(key for key in kwargs if key not in inherited and not key.startswith("_"))
        # Saved configs carry whatever transformers added. Typed ones are checked for misspellings.
        if unknown and self.transformers_version is None:
            raise SurrogateError(f"Unknown settings {unknown}. See help(PhaedraARConfig).")
        if self.context < 1:
            raise SurrogateError(f"context is {self.context}. A prediction needs at least 1 frame.")
        if self.format_version < 3 or not (self.drafts or len(self.stream_levels[0]) == 1):
            self.network_version = 1
        if len(self.grid) != 2 and self.is_first_gpt:
            raise SurrogateError(
                f"This GPT takes only planes, and the grid is {self.grid}. Train a new one on "
                "tokens that have amplitudes, or a draft."
            )
        self.variable_names = list(dict.fromkeys([*self.variable_names, *self.variables]))
        self.parameter_names = list(dict.fromkeys([*self.parameter_names, *self.parameters]))
        self.vocab_size = sum(self.layout.streams.values()) + len(SPECIAL_TOKENS)
        super().__post_init__(**kwargs)

    def to_dict(self) -> dict[str, Any]:
        """Whichever format was loaded, this one is written."""
        return super().to_dict() | {"format_version": FORMAT_VERSION}

    @property
    def is_first_gpt(self) -> bool:
        return self.network_version == 1 and not self.drafts

    @property
    def layout(self) -> SequenceLayout:
        sizes = dict(zip(self.stream_names, map(math.prod, self.stream_levels), strict=True))
        parts: list[Any] = [getattr(self, name) for name in _LAYOUT_FIELDS]
        source = None if self.drafts and not self.linear_paths else 0
        return SequenceLayout(*parts, sizes, source, self.coarse_to_fine)  # type: ignore[call-arg]

    @property
    def placeholders(self) -> list[str]:
        """The names that stand for any variable, in a model that was pretrained on unnamed ones."""
        return [name for name in self.variable_names if name.startswith(PLACEHOLDER)]

    def rows_of(self, layout: SequenceLayout) -> list[int]:
        """Where each variable has its weights. An unknown source's take the placeholders'."""
        names = list(layout.variables)
        unknown = layout.source is None and not names[0].startswith(PLACEHOLDER)
        if unknown and self.placeholders:
            names = (self.placeholders * len(names))[: len(names)]
        return places_of(names, self.variable_names)

    @classmethod
    def from_preset(
        cls, name: str, layout: SequenceLayout | None = None, **changes: Any
    ) -> "PhaedraARConfig":
        if name not in PRESETS:
            raise SurrogateError(f"Unknown preset {name!r}. Use one of: {', '.join(PRESETS)}.")
        return cls(
            **(NEW_DEFAULTS | PRESETS[name] | (layout_settings(layout) if layout else {}) | changes)
        )


def places_of(names: Sequence[str], known: list[str]) -> list[int]:
    if unknown := [name for name in names if name not in known]:
        raise SurrogateError(
            f"The model does not know {unknown}; it knows {known}. Fine-tune it on them."
        )
    return [known.index(name) for name in names]


_LAYOUT_FIELDS = ("grid", "variables", "givens", "periodic", "parameters")


def layout_settings(layout: SequenceLayout) -> dict[str, Any]:
    lists = {name: list(getattr(layout, name)) for name in _LAYOUT_FIELDS}
    return lists | {"coarse_to_fine": layout.coarse_to_fine}
