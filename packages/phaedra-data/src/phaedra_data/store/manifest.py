"""What a store says of itself, and one row of it."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.sampling.splits import Span, Splits

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True)
class Row:
    """One frame. `streams` are ids [C, h, w], `holes` is [C, H, W], and `masks` [M, H, W]."""

    trajectory: int
    frame: int
    streams: Mapping[str, np.ndarray]
    holes: np.ndarray | None = None
    masks: np.ndarray | None = None
    symmetry: int = 0

    @property
    def nbytes(self) -> int:
        return sum(
            a.nbytes for a in (*self.streams.values(), self.holes, self.masks) if a is not None
        )


@dataclass(frozen=True)
class StreamShape:
    size: int
    grid: tuple[int, int]


@dataclass(frozen=True)
class Shard:
    """Rows `first` up to `stop` of a split."""

    split: str
    number: int
    first: int
    stop: int

    @property
    def file(self) -> str:
        return f"data/{self.split}-{self.number:05}.parquet"


@dataclass(frozen=True)
class Manifest:
    """`tokenizer` is the name to load it by, unless the store holds a copy.

    `provenance` is what the card shows: licence terms, statistics and errors.
    """

    tokenizer: str
    fingerprint: str
    streams: Mapping[str, StreamShape]
    splits: Splits
    rows_per_shard: int
    checksums: Mapping[str, str] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def shards(self) -> list[Shard]:
        shards, size = [], self.rows_per_shard
        for split, spans in self.splits.items():
            rows = sum(span.stop - span.start for span in spans)
            shards += [
                Shard(split, i, i * size, min(rows, (i + 1) * size))
                for i in range(math.ceil(rows / size))
            ]
        return shards

    @property
    def dataset_configs(self) -> list[dict[str, Any]]:
        """For a card's header: it tells `datasets` which shards form each split."""
        used = (split for split, spans in self.splits.items() if spans)
        files = [{"split": split, "path": f"data/{split}-*.parquet"} for split in used]
        return [{"config_name": "default", "data_files": files}]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        file = folder / MANIFEST_FILE
        if not file.is_file():
            partial = folder if folder.suffix == ".partial" else Path(f"{folder}.partial")
            if partial.is_dir():
                raise DataError(
                    f"{partial} is unfinished. Run the same phaedra encode with --resume."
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
                return cls(**(record | {"streams": streams, "splits": splits}))
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{file} is damaged ({error!r}). Copy it again, or encode again."
            ) from error
        raise DataError(
            f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade."
        )
