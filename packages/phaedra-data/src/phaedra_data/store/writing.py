"""Writes a store shard by shard, so that processes can share the work and a kill loses little."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from phaedra_data.core.description import COORDINATES_FILE, DESCRIPTION_FILE, Description
from phaedra_data.core.errors import DataError
from phaedra_data.store import corrections
from phaedra_data.store.checksums import checksum, is_intact
from phaedra_data.store.manifest import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    Fidelity,
    Manifest,
    Row,
    Shard,
)

SHARD_POINTS = 2**25
# A reader decompresses a whole row group to get one row.
ROW_GROUP_POINTS = 2**19
# Parquet counts the bytes of a page in 31 bits.
_CORRECTION_BYTES = 2**31 - 2**20
RECEIPTS_FOLDER = "receipts"
_CARD_FILE = "README.md"


def shard_writer(file: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # The statistics of a binary column would repeat two of its values in each row group.
    described = [column.name for column in schema if column.type != pa.binary()]
    return pq.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=["source"], write_statistics=described
    )


class StoreWriter:
    """The folder becomes a store only when `finish` writes its manifest."""

    def __init__(self, folder: Path, description: Description, manifest: Manifest) -> None:
        self.folder, self.description, self.manifest = folder, description, manifest
        lengths = {
            n: [span.stop - span.start for span in spans] for n, spans in manifest.splits.items()
        }
        self._firsts = {name: np.cumsum([0, *counts]) for name, counts in lengths.items()}
        for name in ("data", RECEIPTS_FOLDER):
            (folder / name).mkdir(parents=True, exist_ok=True)

    def frames(self, shard: Shard) -> Iterator[tuple[int, int, int]]:
        """The (trajectory, frame, symmetry) of each row that belongs in the shard."""
        firsts, spans = self._firsts[shard.split], self.manifest.splits[shard.split]
        for row in range(shard.first, shard.stop):
            at = int(np.searchsorted(firsts, row, "right")) - 1
            yield spans[at].trajectory, spans[at].start + row - int(firsts[at]), spans[at].symmetry

    def _receipt(self, shard: Shard) -> Path:
        return self.folder / RECEIPTS_FOLDER / f"{shard.split}-{shard.number}.json"

    def is_written(self, shard: Shard) -> bool:
        """True only if the shard is still as it was written."""
        try:
            expected = json.loads(self._receipt(shard).read_bytes())["checksum"]
        except (OSError, ValueError, KeyError):
            return False
        return is_intact(self.folder / shard.file, expected)

    def write(self, shard: Shard, rows: Iterable[Row], notes: dict[str, Any]) -> None:
        """`notes` is saved after the last row, and `notes()` gives it back."""
        file, remaining = self.folder / shard.file, iter(rows)
        per_group = math.ceil(ROW_GROUP_POINTS / self.description.frame_points)
        schema = self._schema()
        self._receipt(shard).unlink(missing_ok=True)
        with shard_writer(file, schema) as parquet:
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
            "dry": pa.binary(),
            "masks": pa.binary(),
            "parameters": pa.list_(pa.float64()),
        }
        # A store that was begun in version 2 is finished with the same columns.
        if self.manifest.format_version > 2:
            columns |= {"corrections": pa.binary(), "digests": pa.binary()}
        return pa.schema(columns)

    def _table(self, rows: list[Row], schema: pa.Schema) -> pa.Table:
        description = self.description
        columns: dict[str, Any] = {
            key: [getattr(r, key) for r in rows] for key in ("trajectory", "frame", "symmetry")
        }
        columns["source"] = [description.origins[r.trajectory] for r in rows]
        columns["time"] = [description.times(r.trajectory)[r.frame] for r in rows]
        # Empty and not null, which torch's DataLoader could not collate.
        for key in ("holes", "dry"):
            flags = (getattr(r, key) for r in rows)
            columns[key] = [b"" if one is None else np.packbits(one).tobytes() for one in flags]
        columns["masks"] = [
            b"" if r.masks is None else r.masks.astype("<f8").tobytes() for r in rows
        ]
        columns["corrections"] = [corrections.to_bytes(r.corrections) for r in rows]
        if max(map(len, columns["corrections"])) > _CORRECTION_BYTES:
            raise DataError(
                "The corrections of one frame exceed 2 GB. Give a larger $max_error, or encode "
                "fewer $variables in one store.",
                max_error=...,
                variables=...,
            )
        columns["digests"] = [
            b"" if r.digests is None else r.digests.astype("<i8").tobytes() for r in rows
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

    def finish(self, provenance: Mapping[str, Any], fidelity: Mapping[str, Fidelity]) -> list[str]:
        """Writes everything but the shards. Returns the store's files, the manifest last."""
        checksums = {shard.file: one["checksum"] for shard, one in self._receipts().items()}
        self.description.save(self.folder)
        checksums |= {n: checksum(self.folder / n) for n in (DESCRIPTION_FILE, COORDINATES_FILE)}
        header = yaml.safe_dump({"configs": self.manifest.dataset_configs})
        text = (
            "Phaedra tokens. Open them with `phaedra_data.TokenStore` or `datasets.load_dataset`.\n"
        )
        (self.folder / _CARD_FILE).write_text(f"---\n{header}---\n\n{text}")
        whole = replace(
            self.manifest,
            format_version=FORMAT_VERSION,
            checksums=checksums,
            provenance=provenance,
            fidelity=fidelity,
        )
        (self.folder / MANIFEST_FILE).write_text(whole.to_json())
        return [*checksums, _CARD_FILE, MANIFEST_FILE]
