"""Publishes a tokenizer, a surrogate or a token store on the Hugging Face Hub, with a card."""

from pathlib import Path
from typing import Any

from phaedra_data import TokenStore
from phaedra_data.store.manifest import MANIFEST_FILE
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.stores.publishing import push_store
from phaedra_stack.surrogate.loading import FORECASTER_FILE, bundled_names
from phaedra_tokenizer import PhaedraTokenizer


def push_to_hub(
    folder: str | Path, repo_id: str, license: str | None = None, **options: Any
) -> str:
    """Uploads what a loader needs, and no checkpoints or other files. Returns the commit's address.

    Args:
        folder: What `train-tokenizer`, `train-ar` or `encode` wrote, or a bundled name.
        license: A Hub licence id. The default is MIT for a model and `unknown` for a store, unless
            the base weights or the data forbid commercial use.
        options: `public`, `token`, `revision`, `subfolder`, `commit_message`, `create_pr`.
            Without `public=True` a new repository is private, and a public one is refused.
    """
    path = Path(folder).expanduser()
    if (path / MANIFEST_FILE).is_file() or Path(f"{path}.partial").is_dir():
        return push_store(TokenStore(path), repo_id, license, options)
    if (path / FORECASTER_FILE).is_file() or folder in bundled_names():
        return Forecaster.from_pretrained(folder).push_to_hub(repo_id, license, **options)
    return PhaedraTokenizer.from_pretrained(folder).push_to_hub(repo_id, license, **options)
