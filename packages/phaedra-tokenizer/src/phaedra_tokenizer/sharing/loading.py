"""Finds what a tokenizer's name refers to: bundled weights, a folder, or a Hub repository."""

import hashlib
from pathlib import Path
from typing import Any

from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME, cached_file

from phaedra_tokenizer.errors import HubError, TokenizerError
from phaedra_tokenizer.sharing.hub import explain, is_hub_id

BUNDLED = Path(__file__).parents[1] / "weights"
# Where a tokenizer sits: at the top, inside a surrogate's folder, or as in the authors' repository.
_SUBFOLDERS = ("tokenizer", "tokenizers/phaedra_4x4")
_HUB_OPTIONS = ("cache_dir", "force_download", "proxies", "token", "revision", "local_files_only")


def bundled_names() -> list[str]:
    return sorted(config.parent.name for config in BUNDLED.glob(f"*/{CONFIG_NAME}"))


def weights_checksum(folder: Path) -> str:
    """safetensors notices a file that is cut short, but not a changed byte."""
    with (folder / SAFE_WEIGHTS_NAME).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def locate(name: str | Path, options: dict[str, Any]) -> Path:
    """The local folder with the tokenizer's files. A bundled name hides a folder: write ./name."""
    if isinstance(name, str) and name in bundled_names():
        return BUNDLED / name
    path = Path(name).expanduser()
    if path.name == SAFE_WEIGHTS_NAME and path.is_file():
        return path.parent
    remedy = f"Use a folder, a Hub id such as org/name, or one of: {', '.join(bundled_names())}."
    if not path.is_dir() and not is_hub_id(name):
        raise TokenizerError(f"There is no tokenizer {str(name)!r}. {remedy}")
    place = str(path) if path.is_dir() else str(name)
    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    asked = options.get("subfolder")
    try:
        for subfolder in (f"{asked}/{_SUBFOLDERS[0]}", asked) if asked else (*_SUBFOLDERS, ""):
            hub |= {"subfolder": subfolder, "_raise_exceptions_for_missing_entries": False}
            if weights := cached_file(place, SAFE_WEIGHTS_NAME, **hub):
                cached_file(place, CONFIG_NAME, **hub)
                return Path(weights).parent
    except OSError as error:
        raise HubError(f"Could not fetch the tokenizer {name}. {explain(error)}") from error
    raise TokenizerError(f"{name} holds no {SAFE_WEIGHTS_NAME}. {remedy}")
