"""What a store says of itself, and one row of it."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.sampling.splits import Span, Splits
from phaedra_data.store.corrections import Correction

FORMAT_VERSION = 3
MANIFEST_FILE = "manifest.json"
_NAMED_SHARDS = 100


@dataclass(frozen=True)
class Row:
    """One frame. `streams` are ids [C, *token grid], and `masks` is [M, *grid].

    `holes` and `dry` are [C, *grid], and None where no point is missing, or exactly zero in a
    field that has nothing below zero. `corrections` are keyed by the channel's number. `digests`
    [C] recognise the original fields: they are only written here, and `TokenStore` reads them.
    """

    trajectory: int
    frame: int
    streams: Mapping[str, np.ndarray]
    holes: np.ndarray | None = None
    masks: np.ndarray | None = None
    symmetry: int = 0
    dry: np.ndarray | None = None
    corrections: Mapping[int, Correction] = field(default_factory=dict)
    digests: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        arrays = (*self.streams.values(), self.holes, self.masks, self.dry)
        parts = (*arrays, *self.corrections.values())
        return sum(part.nbytes for part in parts if part is not None)


@dataclass(frozen=True)
class StreamShape:
    size: int
    grid: tuple[int, ...]


@dataclass(frozen=True)
class Fidelity:
    """What encoding measured of one channel, in its own units. None where it could not.

    Attributes:
        rms_error: Of the decoded fields, with their corrections.
        rms_change: From one frame to the next.
        dry_below: For a channel that has exact zeros and nothing below them. Values that were
            decoded without their dry points, as a forecast's are, count as zero up to this one.
        correction_bits: What the corrections take, in bits a value.
    """

    rms_error: float | None = None
    rms_change: float | None = None
    dry_below: float | None = None
    correction_bits: float = 0.0


@dataclass(frozen=True)
class Shard:
    """Rows `first` up to `stop` of a split."""

    split: str
    number: int
    first: int
    stop: int
    folder: str = "data"

    @property
    def file(self) -> str:
        return f"{self.folder}/{self.split}-{self.number:05}.parquet"


@dataclass(frozen=True)
class Manifest:
    """What is needed to read the rows.

    Attributes:
        tokenizer: The name to load it by, unless the store holds a copy.
        checksums: Of each shard, and from version 2 of the description's files.
        provenance: What the card shows: licence terms, statistics and errors.
        fidelity: By channel. Version 1 has none.
        shard_folder: Holds the shards or, with `shards_per_folder`, numbered folders that each
            hold that many of each split.
        max_error: For the channels that were given one, the bound that holds at every point.
    """

    tokenizer: str
    fingerprint: str
    streams: Mapping[str, StreamShape]
    splits: Splits
    rows_per_shard: int
    checksums: Mapping[str, str] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    effort: int = 1
    fidelity: Mapping[str, Fidelity] = field(default_factory=dict)
    shard_folder: str = "data"
    shards_per_folder: int | None = None
    max_error: Mapping[str, float] = field(default_factory=dict)

    def _folder(self, number: int) -> str:
        if self.shards_per_folder:
            return f"{self.shard_folder}/{number // self.shards_per_folder:04}"
        return self.shard_folder

    @property
    def shards(self) -> list[Shard]:
        shards, size = [], self.rows_per_shard
        for split, spans in self.splits.items():
            rows = sum(span.stop - span.start for span in spans)
            shards += [
                Shard(split, i, i * size, min(rows, (i + 1) * size), self._folder(i))
                for i in range(math.ceil(rows / size))
            ]
        return shards

    @property
    def dataset_configs(self) -> list[dict[str, Any]]:
        """For a card's header: it tells `datasets` which shards form each split."""
        files, folders = [], self.shard_folder + "/*" * bool(self.shards_per_folder)
        for split, shards in groupby(self.shards, lambda shard: shard.split):
            names = [shard.file for shard in shards]
            # A pattern would also match other files of such names.
            path = names if len(names) <= _NAMED_SHARDS else f"{folders}/{split}-*.parquet"
            files.append({"split": split, "path": path})
        return [{"config_name": "default", "data_files": files}]

    def relocated(self, shard_folder: str, shards_per_folder: int | None) -> "Manifest":
        """Of the same store with its shards in other folders."""
        moved = replace(self, shard_folder=shard_folder, shards_per_folder=shards_per_folder)
        names = {old.file: new.file for old, new in zip(self.shards, moved.shards, strict=True)}
        checksums = {names.get(file, file): digest for file, digest in self.checksums.items()}
        return replace(moved, checksums=checksums, format_version=FORMAT_VERSION)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        file = folder / MANIFEST_FILE
        if not file.is_file():
            partial = folder if folder.suffix == ".partial" else Path(f"{folder}.partial")
            if partial.is_dir():
                raise DataError(
                    f"{partial} is unfinished. Run the same encode with $resume.", resume=True
                )
            fault = f"has no {MANIFEST_FILE}" if folder.exists() else "does not exist"
            raise DataError(f"{folder} {fault}. Name a token store, which phaedra encode makes.")
        try:
            record = json.loads(file.read_bytes())
            if (version := record["format_version"]) <= FORMAT_VERSION:
                streams = {
                    n: StreamShape(s["size"], tuple(s["grid"]))
                    for n, s in record["streams"].items()
                }
                splits = {
                    n: [Span(*span) for span in spans] for n, spans in record["splits"].items()
                }
                fidelity = {n: Fidelity(**one) for n, one in record.get("fidelity", {}).items()}
                parsed = {"streams": streams, "splits": splits, "fidelity": fidelity}
                return cls(**(record | parsed))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(
                f"{file} is damaged ({error!r}). Copy it again, or encode again."
            ) from error
        raise DataError(
            f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade."
        )
