"""The files of a token store as they are published, with nothing private in them."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from phaedra_data import TokenStore
from phaedra_data.core.description import COORDINATES_FILE, DESCRIPTION_FILE
from phaedra_data.store.checksums import checksum
from phaedra_data.store.manifest import FORMAT_VERSION, MANIFEST_FILE, Manifest
from phaedra_data.store.writing import shard_writer
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import TOKENIZER_COPY
from phaedra_stack.runtime import TOKENIZER_FOLDER
from phaedra_stack.stores.decoding import tokenizer_of
from phaedra_stack.stores.privacy import shareable
from phaedra_tokenizer import Provenance, bundled_names
from phaedra_tokenizer.sharing.hub import is_hub_id
from phaedra_tokenizer.sharing.privacy import file_name


def shared_copy(store: TokenStore, folder: Path) -> tuple[Manifest, dict[str, Path]]:
    """Writes the files that must change into `folder`. Returns the manifest and every file."""
    local = store.description
    # A store's meshes are a part of its data.
    shared = replace(shareable(local), regridding=local.regridding)
    rewritten = []
    if shared.digest() != local.digest() or not shared.coordinates.identical(local.coordinates):
        shared.save(folder)
        rewritten += [DESCRIPTION_FILE, COORDINATES_FILE]
    if shared.origins != local.origins:
        for shard in store.manifest.shards:
            _copy_without_folders(store.path / shard.file, folder / shard.file)
            rewritten.append(shard.file)
    manifest = replace(
        store.manifest,
        format_version=FORMAT_VERSION,
        tokenizer=_shared_tokenizer(store, folder),
        provenance=asdict(Provenance(**store.manifest.provenance)),
        checksums={**store.manifest.checksums, **{n: checksum(folder / n) for n in rewritten}},
    )
    (folder / MANIFEST_FILE).write_text(manifest.to_json())
    names = [file.relative_to(store.path).as_posix() for file in store.files]
    names += TOKENIZER_COPY * (manifest.tokenizer == TOKENIZER_FOLDER)
    return manifest, {n: (folder if (folder / n).exists() else store.path) / n for n in names}


def _copy_without_folders(shard: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetFile(shard) as file, shard_writer(copy, file.schema_arrow) as writer:
        for number in range(file.num_row_groups):
            table = file.read_row_group(number)
            names = pa.array(map(file_name, table["source"].to_pylist()), pa.string())
            writer.write_table(table.set_column(0, "source", names))


def _shared_tokenizer(store: TokenStore, folder: Path) -> str:
    """Its name in the shared manifest. Others cannot load one by its path, so they get a copy."""
    name = store.manifest.tokenizer
    if name in bundled_names() or is_hub_id(name):
        return name
    with suppress(UsageError):
        tokenizer = tokenizer_of(store, getattr(store, "tokenizer", None))
        tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
        return TOKENIZER_FOLDER
    raise UsageError(
        f"Nobody could decode {store.path} without its tokenizer, which is no longer at {name}. "
        "Put it back, or in Python push TokenStore(path, tokenizer=NEW_PLACE)."
    )
