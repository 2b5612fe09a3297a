"""Reads the authors' checkpoints, which hold tensors but no config.json."""

import re
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.errors import TokenizerError


def read_authors_checkpoint(file: Path) -> tuple[PhaedraConfig, dict[str, Tensor]]:
    """The settings that the tensors' shapes imply, and the tensors under this package's names."""
    tensors = load_file(file)
    try:
        config = _infer_config(tensors)
    except (KeyError, ValueError):
        raise TokenizerError(
            f"{file} has no config.json beside it, and is not one of the authors' checkpoints. "
            "Use the whole folder that save_pretrained wrote."
        ) from None
    prefixes = {True: "codec.bottleneck.", False: "codec."}
    return config, {prefixes["quant_conv" in name] + name: t for name, t in tensors.items()}


def _infer_config(tensors: dict[str, Tensor]) -> PhaedraConfig:
    def count(prefix: str) -> int:
        matches = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", name) for name in tensors)
        return len({match[1] for match in matches if match})

    width, levels = len(tensors["encoder.conv_in.weight"]), range(count("encoder.down"))
    attended = [i for i in levels if count(f"encoder.down.{i}.attn")]
    return PhaedraConfig(
        backbone="paper",
        bottleneck="phaedra",
        patch_size=2 ** levels[-1],
        width=width,
        encoder_depth=count("encoder.down.0.block"),
        decoder_depth=count("decoder.up.0.block"),
        multipliers=[len(tensors[f"encoder.down.{i}.block.0.conv1.bias"]) // width for i in levels],
        # Attention starts at the level of size 32, which the 8x8 network never reaches.
        resolution=32 << attended[0] if attended else 512,
        provenance={"non_commercial": ["the Phaedra authors' weights (CC BY-NC 4.0)"]},
    )
