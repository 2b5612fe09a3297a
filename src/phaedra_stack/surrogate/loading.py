"""Finds what a surrogate's name refers to: bundled weights, a folder, or a Hub repository."""

from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from phaedra_ar.bundled import bundled_folders
from phaedra_stack.errors import UsageError
from phaedra_tokenizer.sharing.hub import explain, is_hub_id

FORECASTER_FILE = "forecaster.json"


def bundled_names() -> list[str]:
    return list(bundled_folders())


def locate(name: str | Path, subfolder: str, hub_options: dict[str, Any]) -> Path:
    """The local folder with the surrogate's files. A bundled name hides a folder: write ./name."""
    if isinstance(name, str) and name in bundled_names():
        return bundled_folders()[name]
    folder = Path(name).expanduser()
    remedy = (
        "Name a folder that train-ar wrote, a Hub id such as org/name, or one of: "
        f"{', '.join(bundled_names())}."
    )
    if not folder.is_dir():
        if not is_hub_id(name):
            raise UsageError(f"There is no surrogate {str(name)!r}. {remedy}")
        wanted: dict[str, Any] = {
            "allow_patterns": f"{subfolder}/*" if subfolder else None,
            "ignore_patterns": ["checkpoint-*/*", "*/checkpoint-*/*"],
        }
        try:
            folder = Path(snapshot_download(str(name), **(wanted | hub_options)))
        except Exception as error:
            raise UsageError(f"Could not fetch the surrogate {name}. {explain(error)}") from error
    if not (folder / subfolder / FORECASTER_FILE).is_file():
        unfinished = any(folder.glob("checkpoint-*"))
        remedy = "Continue its training with $resume." if unfinished else remedy
        raise UsageError(f"{name} holds no finished surrogate. {remedy}", resume=True)
    return folder / subfolder
