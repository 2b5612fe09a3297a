"""A token store's card, and its upload."""

from typing import Any

from phaedra_data import TokenStore
from phaedra_stack.runtime import TOKENIZER_FOLDER
from phaedra_tokenizer import Provenance, hub

_STORE_SNIPPET = """
from phaedra_stack import TokenStore

store = TokenStore("hf://datasets/REPO")
first_frame = next(store.rows()).streams  # each stream's ids, by channel
fields = store.decode()  # a lazy xarray dataset
"""


def push_store(
    store: TokenStore, repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    store.verify()
    description, manifest = store.description, store.manifest
    summary = hub.as_text(
        f"Tokens of {len(description.lengths):,} trajectories and {sum(description.lengths):,} "
        f"frames, on the grid {description.grid}."
    )
    place = "REPO" + "".join(
        sign + options[key]
        for sign, key in (("@", "revision"), ("/", "subfolder"))
        if options.get(key)
    )
    provenance = Provenance(**manifest.provenance)
    licence, snippet = provenance.licence(license, "unknown"), _STORE_SNIPPET.replace("REPO", place)
    text = hub.card(
        repo_id, summary, snippet, provenance, licence, configs=manifest.dataset_configs
    )
    files = store.files + sorted(store.path.glob(f"{TOKENIZER_FOLDER}/*"))
    return hub.upload(store.path, files, text, repo_id, "dataset", **options)
