"""Writes a store shard by shard, so that processes can share the work and a kill loses little."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from phaedra_data.core.description import Description
from phaedra_data.store.manifest import MANIFEST_FILE, Manifest, Row, Shard

SHARD_POINTS = 2**25
# A reader decompresses a whole row group to get one row.
ROW_GROUP_POINTS = 2**19
_RECEIPTS = "receipts"


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class StoreWriter:
    """The folder becomes a store only when `finish` writes its manifest."""

    def __init__(self, folder: Path, description: Description, manifest: Manifest) -> None:
        self.folder, self.description, self.manifest = folder, description, manifest
        lengths = {
            n: [span.stop - span.start for span in spans] for n, spans in manifest.splits.items()
        }
        self._firsts = {name: np.cumsum([0, *counts]) for name, counts in lengths.items()}
        for name in ("data", _RECEIPTS):
            (folder / name).mkdir(parents=True, exist_ok=True)

    def frames(self, shard: Shard) -> Iterator[tuple[int, int, int]]:
        """The (trajectory, frame, symmetry) of each row that belongs in the shard."""
        firsts, spans = self._firsts[shard.split], self.manifest.splits[shard.split]
        for row in range(shard.first, shard.stop):
            at = int(np.searchsorted(firsts, row, "right")) - 1
            yield spans[at].trajectory, spans[at].start + row - int(firsts[at]), spans[at].symmetry

    def _receipt(self, shard: Shard) -> Path:
        return self.folder / _RECEIPTS / f"{shard.split}-{shard.number}.json"

    def is_written(self, shard: Shard) -> bool:
        return self._receipt(shard).exists() and (self.folder / shard.file).exists()

    def write(self, shard: Shard, rows: Iterable[Row], notes: dict[str, Any]) -> None:
        """`notes` is saved after the last row, and `notes()` gives it back."""
        file, remaining = self.folder / shard.file, iter(rows)
        per_group = math.ceil(ROW_GROUP_POINTS / self.description.frame_points)
        schema = self._schema()
        with pq.ParquetWriter(
            file, schema, compression="zstd", use_dictionary=["source"]
        ) as parquet:
            while group := list(islice(remaining, per_group)):
                parquet.write_table(self._table(group, schema))
        draft = self._receipt(shard).with_suffix(".partial")
        draft.write_text(json.dumps({"checksum": checksum(file), "notes": notes}))
        draft.replace(self._receipt(shard))

    def _schema(self) -> pa.Schema:
        description = self.description
        columns = {"source": pa.string(), "trajectory": pa.int32(), "frame": pa.int32()}
        columns |= {"time": pa.float64(), "symmetry": pa.int8()}
        for name, stream in self.manifest.streams.items():
            ids = pa.uint16() if stream.size <= 2**16 else pa.uint32()
            columns[name] = pa.list_(ids, len(description.channels) * math.prod(stream.grid))
        columns |= {
            "holes": pa.binary(),
            "masks": pa.binary(),
            "parameters": pa.list_(pa.float64()),
        }
        return pa.schema(columns)

    def _table(self, rows: list[Row], schema: pa.Schema) -> pa.Table:
        description = self.description
        columns: dict[str, Any] = {
            key: [getattr(r, key) for r in rows] for key in ("trajectory", "frame", "symmetry")
        }
        columns["source"] = [description.origins[r.trajectory] for r in rows]
        columns["time"] = [description.times(r.trajectory)[r.frame] for r in rows]
        columns["holes"] = [
            None if r.holes is None else np.packbits(r.holes).tobytes() for r in rows
        ]
        columns["masks"] = [
            None if r.masks is None else r.masks.astype("<f8").tobytes() for r in rows
        ]
        columns["parameters"] = [
            [v[r.trajectory] for v in description.parameters.values()] for r in rows
        ]
        for name in self.manifest.streams:
            kind = schema.field(name).type
            ids = pa.array(np.concatenate([r.streams[name].ravel() for r in rows]), kind.value_type)
            columns[name] = pa.FixedSizeListArray.from_arrays(ids, kind.list_size)
        return pa.Table.from_pydict(columns, schema)

    def _receipts(self) -> dict[Shard, dict[str, Any]]:
        return {s: json.loads(self._receipt(s).read_text()) for s in self.manifest.shards}

    def notes(self) -> list[dict[str, Any]]:
        return [receipt["notes"] for receipt in self._receipts().values()]

    def finish(self, provenance: Mapping[str, Any]) -> None:
        """Writes everything but the shards."""
        checksums = {shard.file: own["checksum"] for shard, own in self._receipts().items()}
        self.description.save(self.folder)
        header = yaml.safe_dump({"configs": self.manifest.dataset_configs})
        text = (
            "Phaedra tokens. Open them with `phaedra_data.TokenStore` or `datasets.load_dataset`.\n"
        )
        (self.folder / "README.md").write_text(f"---\n{header}---\n\n{text}")
        (self.folder / MANIFEST_FILE).write_text(
            replace(self.manifest, checksums=checksums, provenance=provenance).to_json()
        )
        shutil.rmtree(self.folder / _RECEIPTS)
