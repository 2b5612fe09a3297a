"""A tokenizer's card, and its upload."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.sharing import hub
from phaedra_tokenizer.sharing.provenance import Provenance

_SNIPPET = """
import numpy as np
from phaedra_tokenizer import PhaedraTokenizer

tokenizer = PhaedraTokenizer.from_pretrained({place})
x = np.linspace(0, 6, 128)
tokens = tokenizer.encode({example}
field = tokenizer.decode(tokens)
"""
_EXAMPLES = {
    1: "np.sin(x))  # any array [..., N]",
    2: "np.sin(x[:, None]) * np.cos(x))  # any array [..., H, W]",
}


def summary(config: PhaedraConfig, bits: float, restore: Callable[[Tensor], Tensor]) -> str:
    """The card's first lines. `restore` encodes and decodes the snippet's field."""
    x = torch.linspace(0, 6, 128, dtype=torch.float64)
    example = x.sin() if config.rank == 1 else x[:, None].sin() * x.cos()
    error = 100 * (restore(example) - example).abs().mean() / example.std()
    patch = "x".join([str(config.patch_size)] * config.rank) + "-point" * (config.rank == 1)
    return (
        f"A `{config.bottleneck}` tokenizer of {config.rank}-D physical fields, with {patch} "
        f"patches and {bits:.3g} bits a value. On the field below, its nMAE is {error:.2g}%."
    )


def publish(
    config: PhaedraConfig,
    save: Callable[[str], None],
    opening: str,
    repo_id: str,
    license: str | None,
    options: dict[str, Any],
) -> str:
    """Uploads what `save` writes into a folder, with a card that starts with `opening`."""
    provenance = Provenance(**config.provenance)
    snippet = _SNIPPET.format(place=hub.place_in_snippet(options), example=_EXAMPLES[config.rank])
    text = hub.card(repo_id, opening, snippet, provenance, provenance.licence(license, "mit"))
    with TemporaryDirectory() as folder:
        save(folder)
        return hub.upload(Path(folder), Path(folder).iterdir(), text, repo_id, **options)
