"""Publishes a folder on the Hugging Face Hub, with a card."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import CardData

from phaedra_tokenizer.sharing import repository
from phaedra_tokenizer.sharing.provenance import Provenance
from phaedra_tokenizer.sharing.provenance import is_hub_id as is_hub_id
from phaedra_tokenizer.sharing.repository import explain as explain

CARD_FILE = "README.md"
# What a surrogate has besides a tokenizer's files. Left behind, its tokenizer/ would be loaded
# in place of one that is pushed later.
_SURROGATE_MARK = "forecaster.json"
_OF_A_SURROGATE = re.compile(
    r"(forecaster|generation_config|tokenizer|tokenizer_config)\.json"
    r"|training_data\.safetensors|tokenizer/(config\.json|model\.safetensors)"
    r"|(sources/\d+/)?(description\.json|coordinates\.nc)"
)
_PAPER = "https://arxiv.org/abs/2602.03915"


def as_text(value: object) -> str:
    """Names come from users' files, and must be no markup, link or table cell of their own."""
    if isinstance(value, float):
        return f"{value:.6g}"
    words = " ".join(str("" if value is None else value).split())
    return re.sub(r"[^\w ,%+-]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"&#{ord(m[0])};", words)


def place_in_snippet(options: Mapping[str, Any]) -> str:
    """The arguments of `from_pretrained` that find what `upload` publishes with these options."""
    places = [
        f"{key}={json.dumps(options[key])}" for key in ("revision", "subfolder") if options.get(key)
    ]
    return ", ".join(['"REPO"', *places])


def card(
    repo_id: str, summary: str, snippet: str, provenance: Provenance, licence: str, **header: Any
) -> str:
    """`summary` is Markdown, and `snippet` Python in which `REPO` stands for the repository."""
    header = {"license": licence, "tags": ["phaedra", "physics"]} | header
    if provenance.base and is_hub_id(provenance.base):
        header["base_model"] = provenance.base
    parts = [
        f"---\n{CardData(**header).to_yaml()}\n---",
        f"# {as_text(repo_id)}",
        f"{summary} Made with phaedra-stack, which follows the [Phaedra paper]({_PAPER}).",
        f"```python\n{snippet.strip().replace('REPO', repo_id)}\n```",
    ]
    if provenance.base:
        parts.append(f"Fine-tuned from {as_text(provenance.base)}.")
    if rows := provenance.variables:
        titles = list(dict.fromkeys(title for row in rows for title in row))
        lines: list[list[Any]] = [titles, *([row.get(title) for title in titles] for row in rows)]
        table = [f"| {' | '.join(map(as_text, line))} |" for line in lines]
        parts += ["## Variables", "\n".join([table[0], "|---" * len(titles) + "|", *table[1:]])]
    parts += ["## Licence", f"{as_text(licence)}."]
    parts += [f"No commercial use, because of: {as_text(t)}." for t in provenance.non_commercial]
    return "\n\n".join([*parts, *map(as_text, provenance.notices)]) + "\n"


def upload(
    folder: Path, files: Iterable[Path], card_text: str, repo_id: str, **options: Any
) -> str:
    """Publishes a model, with the options of `repository.opened`. Returns the commit's address."""
    contents: dict[str, Path | bytes] = {f.relative_to(folder).as_posix(): f for f in files}
    with repository.opened(repo_id, card_text, **options) as remote:
        earlier = remote.files.keys() - contents.keys() if _SURROGATE_MARK in remote.files else ()
        superseded = sorted(filter(_OF_A_SURROGATE.fullmatch, earlier))
        remote.commit(contents | {CARD_FILE: card_text.encode()}, superseded)
    return remote.address
