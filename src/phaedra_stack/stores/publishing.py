"""A token store's card, and its upload.

After each commit the repository shows one whole store or none, however a push ends. A store too
large for one commit gets a folder of its own, which no card or manifest names until it is full.
"""

import hashlib
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from phaedra_data import TokenStore
from phaedra_data.store.manifest import MANIFEST_FILE, Manifest
from phaedra_stack.outputs.listings import store_names
from phaedra_stack.stores.shared_copy import shared_copy
from phaedra_tokenizer import Provenance
from phaedra_tokenizer.sharing import hub, repository

# Of each of three splits. The Hub allows 10,000 entries in a folder.
SHARDS_PER_FOLDER = 1000
_SHARD_OF_A_LARGE_STORE = re.compile(r"data/[0-9a-f]{16}/\d+/(train|validation|test)-\d+\.parquet")
# Without a card, `datasets` would take the shards that it finds for the whole.
_UNFINISHED_CARD = b"""---
configs:
- config_name: default
  data_files: upload-is-unfinished.parquet
---

The upload of this token store is unfinished. The same push continues it.
"""
_STORE_SNIPPET = """
from phaedra_stack import TokenStore

store = TokenStore({})
first_frame = next(store.rows()).streams  # each stream's ids, by channel
fields = store.decode()  # a lazy xarray dataset
"""


def push_store(
    store: TokenStore, repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    store.verify()
    with TemporaryDirectory() as folder:
        manifest, files = shared_copy(store, Path(folder))
        return _upload(store, manifest, files, repo_id, license, options)


def _upload(
    store: TokenStore,
    manifest: Manifest,
    copied: dict[str, Path],
    repo_id: str,
    license: str | None,
    options: dict[str, Any],
) -> str:
    files: dict[str, Path | bytes] = {**copied}
    local, shards = manifest.shards, dict[str, Path]()
    if len(files) >= repository.FILES_PER_COMMIT:
        manifest = manifest.relocated(_folder_of_its_own(manifest), SHARDS_PER_FOLDER)
        for old, new in zip(local, manifest.shards, strict=True):
            shards[new.file] = copied[old.file]
            del files[old.file]
        files[MANIFEST_FILE] = manifest.to_json().encode()
    card = _card(store, manifest, repo_id, license, options)
    files[hub.CARD_FILE] = card.encode()
    with repository.opened(repo_id, card, "dataset", **options) as remote:
        superseded = _earlier_store(remote) - files.keys() - shards.keys()
        if shards and hub.CARD_FILE not in remote.files:
            remote.commit({hub.CARD_FILE: _UNFINISHED_CARD})
        remote.commit({name: file for name, file in shards.items() if not remote.has(name, file)})
        remote.commit(files, sorted(superseded))
    return remote.address


def _folder_of_its_own(manifest: Manifest) -> str:
    """The same for the same shards, so that a second push finds the first one's."""
    checksums = "".join(manifest.checksums[shard.file] for shard in manifest.shards)
    return f"data/{hashlib.sha256(checksums.encode()).hexdigest()[:16]}"


def _earlier_store(remote: repository.Repository) -> set[str]:
    """The files that the repository's manifest lists, and those of unfinished pushes."""
    listed = store_names(remote.read(MANIFEST_FILE)) if MANIFEST_FILE in remote.files else ()
    return {*filter(_SHARD_OF_A_LARGE_STORE.fullmatch, remote.files), *remote.files.keys() & listed}


def _card(
    store: TokenStore,
    manifest: Manifest,
    repo_id: str,
    license: str | None,
    options: dict[str, Any],
) -> str:
    description = store.description
    summary = hub.as_text(
        f"Tokens of {len(description.lengths):,} trajectories and {sum(description.lengths):,} "
        f"frames, on the grid {description.grid}."
    )
    revision, subfolder = options.get("revision"), options.get("subfolder") or ""
    place = "REPO" + (f"@{quote(revision, safe='')}" if revision else "")
    address = json.dumps(f"hf://datasets/{place}/{subfolder.strip('/')}".rstrip("/"))
    provenance = Provenance(**manifest.provenance)
    licence, snippet = provenance.licence(license, "unknown"), _STORE_SNIPPET.format(address)
    return hub.card(
        repo_id, summary, snippet, provenance, licence, configs=manifest.dataset_configs
    )
