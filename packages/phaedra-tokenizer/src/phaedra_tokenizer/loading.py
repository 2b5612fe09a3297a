"""Finds what a tokenizer's name refers to: bundled weights, a folder, or a Hub repository."""

from pathlib import Path
from typing import Any

from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME, cached_file

from phaedra_tokenizer.errors import TokenizerError

BUNDLED = Path(__file__).parent / "weights"
# Where a tokenizer sits: at the top, inside a surrogate's folder, or as in the authors' repository.
_SUBFOLDERS = ("tokenizer", "tokenizers/phaedra_4x4")
_HUB_OPTIONS = ("cache_dir", "force_download", "proxies", "token", "revision", "local_files_only")


def bundled_names() -> list[str]:
    return sorted(config.parent.name for config in BUNDLED.glob(f"*/{CONFIG_NAME}"))


def locate(name: str | Path, options: dict[str, Any]) -> Path:
    """The local folder with the tokenizer's files. A bundled name hides a folder: write ./name."""
    if isinstance(name, str) and name in bundled_names():
        return BUNDLED / name
    path = Path(name).expanduser()
    if path.name == SAFE_WEIGHTS_NAME and path.is_file():
        return path.parent
    remedy = f"Use a folder, a Hub id such as org/name, or one of: {', '.join(bundled_names())}."
    if not path.is_dir() and (isinstance(name, Path) or name.count("/") != 1 or name[0] in "./~"):
        raise TokenizerError(f"There is no tokenizer {str(name)!r}. {remedy}")
    place = str(path) if path.is_dir() else str(name)
    hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
    asked = options.get("subfolder")
    try:
        for subfolder in (asked,) if asked else (*_SUBFOLDERS, ""):
            hub |= {"subfolder": subfolder, "_raise_exceptions_for_missing_entries": False}
            if weights := cached_file(place, SAFE_WEIGHTS_NAME, **hub):
                cached_file(place, CONFIG_NAME, **hub)
                return Path(weights).parent
    except OSError as error:
        cause = str(error).splitlines()[0]
        raise TokenizerError(f"Could not fetch the tokenizer {name}: {cause} {remedy}") from error
    raise TokenizerError(f"{name} holds no {SAFE_WEIGHTS_NAME}. {remedy}")
