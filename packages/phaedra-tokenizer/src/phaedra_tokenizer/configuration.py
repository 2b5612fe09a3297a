"""The tokenizer's settings, and the named presets."""

import copy
from dataclasses import field, fields
from typing import Any

from transformers import PreTrainedConfig

from phaedra_tokenizer.errors import TokenizerError
from phaedra_tokenizer.grid import plane_shape

FORMAT_VERSION = 2
# The settings that format 1 lacks, with the values that it implies.
_SINCE_FORMAT_2 = {"design": "compact", "rank": 2, "searched_stages": 1, "whitening": 0.0}
BACKBONES = ("paper", "compact")
DESIGNS = ("compact", "physics")
BOTTLENECKS = (
    "shape-gain",
    "phaedra",
    "residual",
    "continuous",
    "fsq",
    "vq-vae",
    "vq-vae-2",
    "ibq",
)

_PAPER = {"backbone": "paper", "bottleneck": "phaedra", "width": 128}
_PAPER |= {"encoder_depth": 4, "decoder_depth": 5, "multipliers": [2, 2, 4]}
# The paper's 23 bits for each patch, with two of them moved from the amplitude to the morphology.
_PHYSICS = {"design": "physics", "amplitude_levels": [256], "amplitude_scale": 1.0}
_PHYSICS |= {"decoder_depth": 1}
_FOUR_POINTS = _PHYSICS | {"width": 48, "code_size": 4, "searched_stages": 3}
_FOUR_POINTS |= {"morphology_levels": [5, 4, 4, 3, 2, 4, 3, 3, 2], "stages": [2, 3, 4]}
_VAR_SCALES = [1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 32]
PRESETS: dict[str, dict[str, Any]] = {
    "compact-4x4": {},
    "compact-8x8": {"patch_size": 8},
    "compact-16x16": {"patch_size": 16},
    "physics-2x2": _FOUR_POINTS | {"patch_size": 2, "stages": [1, 2, 3, 3]},
    "physics-4x4": _PHYSICS
    | {"morphology_levels": [5, 4, 4, 4, 4, 3, 3, 3], "stages": [1, 1, 2, 4]},
    "physics-4": _FOUR_POINTS | {"rank": 1},
    "paper-4x4": _PAPER,
    "paper-8x8": _PAPER | {"patch_size": 8, "multipliers": [1, 2, 4, 4], "resolution": 512},
    "paper-16x16": _PAPER | {"patch_size": 16, "multipliers": [1, 2, 2, 4, 4], "resolution": 512},
    "continuous": _PAPER | {"bottleneck": "continuous"},
    "fsq": _PAPER | {"bottleneck": "fsq"},
    "vq-vae": _PAPER | {"bottleneck": "vq-vae", "codebook_sizes": [16384]},
    "vq-vae-2": _PAPER
    | {"bottleneck": "vq-vae-2", "codebook_sizes": [4096, 16384], "multipliers": [2, 2, 2, 4]},
    "ibq": _PAPER | {"bottleneck": "ibq", "codebook_sizes": [16384]},
    "var-small": _PAPER | {"bottleneck": "fsq", "scales": _VAR_SCALES},
    "var-large": _PAPER | {"bottleneck": "fsq", "scales": [*_VAR_SCALES, 32]},
    # At the scalar amplitude's scale, an untrained encoder would never leave the middle digits.
    "codebook-ablation": _PAPER | {"amplitude_levels": [4, 4, 4, 4, 4], "amplitude_scale": 10.0},
    "residual-ablation": _PAPER | {"bottleneck": "residual"},
}
_ON_COMPACT_BACKBONE = {"backbone": "compact", "width": 64, "encoder_depth": 3, "decoder_depth": 4}
_ON_COMPACT_BACKBONE |= {"multipliers": []}


class PhaedraConfig(PreTrainedConfig):
    """A backbone around a bottleneck (the paper's Eq. 1). The defaults are `compact-4x4`.

    Args:
        backbone: `paper`, the authors' network, or `compact`, which works on the token grid.
        bottleneck: `phaedra`, the two learned streams of Eq. 4 to 7; `shape-gain`, where the
            amplitude is the patch mean and the backbone compact; or one of the baselines.
        design: The shape-gain network: `compact`, or `physics`, whose stages work in units of the
            error that they expect.
        rank: 2 for planes and volumes, or 1 for lines, which need the `physics` design.
        patch_size: Points a side that share one token of each stream.
        width: Channels of the compact backbone, or the paper backbone's base width.
        encoder_depth, decoder_depth: Blocks in each level (paper), in each stage (shape-gain) or
            in all (compact).
        multipliers: The paper backbone's width at each level, as a multiple of `width`.
        resolution: The field size that the paper backbone is built for. It places the attention
            layers, and larger fields are cut into tiles of this size.
        stages: How many morphology digits each shape-gain stage chooses.
        searched_stages: How many of the last stages try every code. Encoders choose in the others.
        commitment: The weight beta of Eq. 9, and of a learned codebook's commitment term.
        whitening: The weight of a loss that spreads the latents of `fsq`, `vq-vae` or `ibq` over
            more codes. It also keeps IBQ's codes on a sphere, where each can win.
        scales: The sides of VAR's token maps, with `bottleneck="fsq"`. The last is the full grid.
        codebook_sizes, code_size: The codes of each learned codebook, and their channels.
        provenance: The fields of `Provenance`, which the card shows.
        checksum: The SHA-256 of the weights file that was last saved.
    """

    model_type = "phaedra_tokenizer"

    format_version: int = 1
    backbone: str = "compact"
    bottleneck: str = "shape-gain"
    design: str = "compact"
    rank: int = 2
    patch_size: int = 4
    width: int = 80
    encoder_depth: int = 1
    decoder_depth: int = 2
    multipliers: list[int] = field(default_factory=list)
    resolution: int = 128
    stages: list[int] = field(default_factory=lambda: [1, 2, 5])
    searched_stages: int = 1
    morphology_levels: list[int] = field(default_factory=lambda: [5, 4, 4, 3, 3, 3, 2, 2])
    morphology_scale: float = 10.0
    amplitude_levels: list[int] = field(default_factory=lambda: [1024])
    amplitude_scale: float = 0.1
    commitment: float = 0.25
    whitening: float = 0.0
    scales: list[int] = field(default_factory=list)
    codebook_sizes: list[int] = field(default_factory=list)
    code_size: int = 8
    provenance: dict[str, Any] = field(default_factory=dict)
    checksum: str | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise TokenizerError(
                f"This tokenizer has format {self.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade phaedra-tokenizer."
            )
        known = set(vars(PreTrainedConfig())) | {"model_type", "name_or_path", "torch_dtype"}
        known |= {"attn_implementation", "experts_implementation", "output_attentions"}
        unknown = sorted(key for key in kwargs if key not in known and not key.startswith("_"))
        # Saved configs carry whatever transformers added. Typed ones are checked for misspellings.
        if unknown and self.transformers_version is None:
            names = list(self.settings() | _SINCE_FORMAT_2)
            raise TokenizerError(f"Unknown settings {unknown}. Use {names}.")
        self._check_parts()
        # Readers of format 1 are told to upgrade, and not that tensors are missing.
        if _SINCE_FORMAT_2.keys() & self.settings().keys():
            self.format_version = FORMAT_VERSION
        super().__post_init__(**kwargs)

    def _check_parts(self) -> None:
        parts = {"backbone": BACKBONES, "bottleneck": BOTTLENECKS, "design": DESIGNS}
        for name, choices in (parts | {"rank": (1, 2)}).items():
            if getattr(self, name) not in choices:
                raise TokenizerError(
                    f"Unknown {name} {getattr(self, name)!r}. Use one of {choices}."
                )
        if self.rank == 1 and (self.bottleneck, self.design) != ("shape-gain", "physics"):
            raise TokenizerError("Only the physics design takes lines. Start from physics-4.")
        if self.bottleneck == "shape-gain":
            if self.backbone != "compact":
                raise TokenizerError(
                    "The compact and physics presets have no form on the paper's backbone. Use a "
                    "paper preset."
                )
            if sum(self.stages) != len(self.morphology_levels) or len(self.amplitude_levels) != 1:
                raise TokenizerError(
                    f"stages {self.stages} must add up to the {len(self.morphology_levels)} "
                    "morphology digits, and amplitude_levels must have one entry."
                )
            if not 1 <= self.searched_stages <= len(self.stages):
                raise TokenizerError(f"searched_stages must be from 1 to {len(self.stages)}.")
        if self.whitening and self.bottleneck not in ("fsq", "vq-vae", "ibq"):
            raise TokenizerError(f"{self.bottleneck} takes no whitening. Leave that out.")
        codebooks = {"vq-vae": 1, "ibq": 1, "vq-vae-2": 2}.get(self.bottleneck, 0)
        if len(self.codebook_sizes) != codebooks or self.scales != sorted(self.scales):
            raise TokenizerError(
                f"{self.bottleneck} has {codebooks} codebook_sizes, and scales must rise. Start "
                "from a preset."
            )
        if self.backbone == "paper" and 2 ** (len(self.levels) - 1) != self.patch_size:
            raise TokenizerError(
                f"Each level after the first halves the grid, so multipliers {self.multipliers} do "
                f"not give patch_size {self.patch_size}. Change one of them."
            )

    @property
    def levels(self) -> list[int]:
        """The multipliers of the backbone itself. The top level of VQ-VAE-2 is its bottleneck's."""
        return self.multipliers[:-1] if self.bottleneck == "vq-vae-2" else self.multipliers

    @property
    def patch(self) -> tuple[int, int]:
        """A patch's rows and columns, where a line is a plane of one row."""
        return plane_shape(self.patch_size, self.rank)

    def settings(self) -> dict[str, Any]:
        """The fields that decide the network. A checkpoint holds their digest."""
        left_out = {entry.name for entry in fields(PreTrainedConfig)} | {"provenance", "checksum"}
        left_out |= {name for name, old in _SINCE_FORMAT_2.items() if getattr(self, name) == old}
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> "PhaedraConfig":
        """A preset with any settings changed. `backbone="compact"` shrinks a paper preset."""
        if name not in PRESETS:
            raise TokenizerError(f"Unknown preset {name!r}. Use one of: {', '.join(PRESETS)}.")
        settings = PRESETS[name]
        if settings.get("backbone") == "paper" and changes.get("backbone") == "compact":
            settings = settings | _ON_COMPACT_BACKBONE
        return cls(**copy.deepcopy(settings | changes))
