"""A tokenizer's card, and its upload."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import torch

from phaedra_tokenizer import hub

if TYPE_CHECKING:
    from phaedra_tokenizer.modeling import PhaedraTokenizer

_SNIPPET = """
import numpy as np
from phaedra_tokenizer import PhaedraTokenizer

tokenizer = PhaedraTokenizer.from_pretrained("REPO")
x = np.linspace(0, 6, 128)
tokens = tokenizer.encode(np.sin(x[:, None]) * np.cos(x))  # any array [..., H, W]
field = tokenizer.decode(tokens)
"""


def push_tokenizer(
    tokenizer: "PhaedraTokenizer", repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    provenance, patch = tokenizer.provenance, tokenizer.config.patch_size
    x = torch.linspace(0, 6, 128, dtype=torch.float64)
    example = x[:, None].sin() * x.cos()
    error = (
        100 * (tokenizer.decode(tokenizer.encode(example)) - example).abs().mean() / example.std()
    )
    summary = (
        f"A `{tokenizer.config.bottleneck}` tokenizer of 2-D physical fields, with {patch}x{patch} "
        f"patches and {tokenizer.bits_per_value():.3g} bits a value. On the field below, "
        f"its nMAE is {error:.2g}%."
    )
    snippet = _SNIPPET.replace('"REPO"', hub.place_in_snippet(options))
    text = hub.card(repo_id, summary, snippet, provenance, provenance.licence(license, "mit"))
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return hub.upload(Path(folder), Path(folder).iterdir(), text, repo_id, **options)
