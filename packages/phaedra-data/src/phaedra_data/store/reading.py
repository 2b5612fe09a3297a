"""Reads a token store: in order for decoding, and in random windows for training."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq

from phaedra_data.core.description import Description
from phaedra_data.core.errors import DataError
from phaedra_data.ingest.paths import local_path
from phaedra_data.sampling.splits import Span, Windows
from phaedra_data.store.manifest import Manifest, Row, Shard
from phaedra_data.store.writing import checksum

if TYPE_CHECKING:
    import datasets

CACHED_BYTES = 2**29


class TokenStore:
    """A folder that `phaedra encode` wrote, here or at `hf://datasets/ORG/NAME`."""

    def __init__(self, path: str | Path) -> None:
        self.path = local_path(path)
        self.manifest, self.description = Manifest.load(self.path), Description.load(self.path)
        self._shards = {(shard.split, shard.number): shard for shard in self.manifest.shards}
        self._spans: dict[tuple[int, int], list[tuple[Span, str, int]]] = defaultdict(list)
        for split, spans in self.manifest.splits.items():
            first = 0
            for span in spans:
                self._spans[span.trajectory, span.symmetry].append((span, split, first))
                first += span.stop - span.start
        self._footers: dict[Shard, pq.FileMetaData] = {}
        self._groups: OrderedDict[tuple[Shard, int], list[Row]] = OrderedDict()
        self._cached_bytes = 0

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    def windows(self, frames: int, split: str = "train") -> "TokenWindows":
        """Every run of `frames` evenly spaced frames in a split. It serves as a torch dataset."""
        if split not in self.manifest.splits:
            raise DataError(
                f"Unknown split {split!r}. Use one of: {', '.join(self.manifest.splits)}."
            )
        return TokenWindows(self, Windows(self.description, self.manifest.splits[split], frames))

    def row(self, trajectory: int, frame: int, symmetry: int = 0) -> Row:
        for span, split, first in self._spans.get((trajectory, symmetry), ()):
            if span.start <= frame < span.stop:
                number, place = divmod(first + frame - span.start, self.manifest.rows_per_shard)
                shard = self._shards[split, number]
                group, place = divmod(place, self._footer(shard).row_group(0).num_rows)
                return self._cached_group(shard, group)[place]
        raise IndexError(f"The store has no frame {frame} of trajectory {trajectory}.")

    def rows(self) -> Iterator[Row]:
        """Every frame of the source once, without the augmented copies."""
        for shard in self._shards.values():
            for number in range(self._footer(shard).num_row_groups):
                yield from (row for row in self._group(shard, number) if not row.symmetry)

    def verify(self) -> None:
        """Names the first shard that is missing or damaged. Reading checks each one too."""
        for shard in self._shards.values():
            self._footer(shard)

    def to_datasets(self, **options: Any) -> "datasets.DatasetDict":
        """`datasets.load_dataset` on the store, after checking every shard."""
        import datasets

        self.verify()
        return datasets.load_dataset(str(self.path), **options)

    def _footer(self, shard: Shard) -> pq.FileMetaData:
        if shard not in self._footers:
            file = self.path / shard.file
            if not file.is_file() or checksum(file) != self.manifest.checksums[shard.file]:
                raise DataError(f"{file} is missing or damaged. Copy it again, or encode again.")
            self._footers[shard] = pq.read_metadata(file)
        return self._footers[shard]

    def _group(self, shard: Shard, number: int) -> list[Row]:
        with pq.ParquetFile(self.path / shard.file, metadata=self._footer(shard)) as file:
            table = file.read_row_group(number, use_threads=False)
        size, channels = self.description.grid.size, len(self.description.channels)
        streams = {
            name: table[name].combine_chunks().flatten().to_numpy().reshape(-1, channels, *s.grid)
            for name, s in self.manifest.streams.items()
        }
        rows = table.select(["trajectory", "frame", "symmetry", "holes", "masks"]).to_pylist()
        for row in rows:
            if row["holes"] is not None:
                packed = np.frombuffer(row["holes"], np.uint8)
                bits = np.unpackbits(packed, count=self.description.frame_points)
                row["holes"] = bits.view(bool).reshape(channels, *size)
            if row["masks"] is not None:
                row["masks"] = np.frombuffer(row["masks"], "<f8").reshape(-1, *size)
        return [
            Row(streams={n: ids[i] for n, ids in streams.items()}, **row)
            for i, row in enumerate(rows)
        ]

    def _cached_group(self, shard: Shard, number: int) -> list[Row]:
        if (shard, number) not in self._groups:
            while self._cached_bytes > CACHED_BYTES:
                self._cached_bytes -= sum(row.nbytes for row in self._groups.popitem(last=False)[1])
            group = self._groups[shard, number] = self._group(shard, number)
            self._cached_bytes += sum(row.nbytes for row in group)
        return self._groups[shard, number]


class TokenWindows(Sequence[dict[str, Any]]):
    """Items hold each stream's ids [T, C, h, w], `trajectory`, `start`, `time` and `parameters`."""

    def __init__(self, store: TokenStore, spans: Windows) -> None:
        self.store, self.spans = store, spans

    def __len__(self) -> int:
        return len(self.spans)

    def rows(self, index: int) -> list[Row]:
        trajectory, start, stop, symmetry = self.spans[index]
        return [self.store.row(trajectory, frame, symmetry) for frame in range(start, stop)]

    def __getitem__(self, index: int) -> dict[str, Any]:  # type: ignore[override]
        rows, description = self.rows(index), self.store.description
        trajectory, start = rows[0].trajectory, rows[0].frame
        return {
            name: np.stack([row.streams[name] for row in rows], dtype=np.int64)
            for name in rows[0].streams
        } | {
            "trajectory": trajectory,
            "start": start,
            "time": description.times(trajectory)[start : start + len(rows)].copy(),
            "parameters": np.array(
                [values[trajectory] for values in description.parameters.values()]
            ),
        }
