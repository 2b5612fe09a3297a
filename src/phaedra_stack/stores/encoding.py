"""Turns a source into a token store."""

import json
import math
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from phaedra_data import Description, Source, measure_statistics, split_source
from phaedra_data.core.description import Channel, Statistics
from phaedra_data.core.progress import progress
from phaedra_data.ingest.layouts.authors_tokens import AuthorsTokens, holds_authors_tokens
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.sampling.splits import SplitLike, Splits
from phaedra_data.sampling.symmetries import Symmetry, symmetries
from phaedra_data.statistics.published import declared_statistics
from phaedra_data.store import writing
from phaedra_data.store.manifest import MANIFEST_FILE, Manifest, Row, StreamShape
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import (
    DEFAULT_TOKENIZER,
    TOKENIZER_FOLDER,
    load_tokenizer,
    on_main,
    processes,
)
from phaedra_stack.stores.channels import ChannelCodec, Ids, stack_channels, warn_of_clipping
from phaedra_stack.stores.provenance import terms_of, variable_table
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_tokenizer import PhaedraTokenizer, Provenance, bundled_names

# A larger tokenizer is named by the store, and not copied into it.
COPIED_PARAMETERS = 2**24
_PLAN = "plan.json"


def encode_source(
    source: Source,
    out: str | Path,
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    statistics: StatisticsLike | None = None,
    split: SplitLike = None,
    augment: bool = False,
    resume: bool = False,
    overwrite: bool = False,
) -> Averages:
    """Writes the store `out`, and returns the error that the tokens cause in each channel.

    The work is kept in `<out>.partial` until it is whole. The authors' token files are imported
    as they are, and have no error to report.
    """
    out = Path(out).absolute()
    partial, state = out.with_name(f"{out.name}.partial"), processes()
    outputs.check_folder(out, overwrite, [MANIFEST_FILE], "a token store")
    name, tokenizer = tokenizer, load_tokenizer(tokenizer)
    given = None if statistics is None else load_statistics(statistics)
    description, imported = source.description, None
    if holds_authors_tokens(description):
        _check_import(tokenizer, given, augment)
        imported = AuthorsTokens(source)
        description = imported.describe_fields(tokenizer.config.patch_size)
    if given := given or declared_statistics(description):
        description = description.with_statistics(given)
    moves = symmetries(description) if augment else [Symmetry.identity(len(description.channels))]
    splits = split_source(description, split)
    manifest = _manifest(description, tokenizer, name, splits, moves)
    job = {
        "data": description.digest(),
        "files": [source.stamp, source.hole_value],
        "store": manifest.to_json(),
    }
    description = description.with_statistics(
        on_main(
            lambda: _begin(
                partial,
                job,
                resume,
                overwrite,
                lambda: given or measure_statistics(source, splits["train"]),
            )
        )
    )
    writer = writing.StoreWriter(partial, description, manifest)
    shards = [
        s
        for s in manifest.shards[state.process_index :: state.num_processes]
        if not writer.is_written(s)
    ]
    try:
        with progress("Encoding", sum(s.stop - s.first for s in shards), unit="frame") as bar:
            for shard in shards:
                maker = _RowMaker(
                    source,
                    imported,
                    ChannelCodec(tokenizer, description),
                    moves,
                    manifest,
                    Averages(),
                )
                notes = {"errors": maker.errors.sums, "clipped": maker.codec.clipped}
                writer.write(shard, maker.rows(writer.frames(shard), bar), notes)
    except ValueError:
        # Only a refusal of a first attempt leaves nothing. Resumed work is kept.
        if not resume:
            shutil.rmtree(partial, ignore_errors=True)
        raise
    state.wait_for_everyone()
    terms = tokenizer.provenance.inherited(None).joined(terms_of(source))
    return on_main(lambda: _finish(writer, tokenizer, terms, out))


def _check_import(
    tokenizer: PhaedraTokenizer, statistics: Statistics | None, augment: bool
) -> None:
    if tokenizer.config.backbone != "paper" or not statistics or augment:
        raise UsageError(
            "These are the authors' tokens. They decode only with the authors' weights and "
            "statistics, and cannot be augmented. Pass --tokenizer llingsch/phaedra and "
            "--statistics, such as CE-KH."
        )


def _manifest(
    description: Description,
    tokenizer: PhaedraTokenizer,
    name: Any,
    splits: Splits,
    moves: list[Symmetry],
) -> Manifest:
    if not tokenizer.streams:
        raise UsageError(
            "A continuous autoencoder has no ids to store. Score it with evaluate, or encode with "
            "another --tokenizer."
        )
    grids = tokenizer.stream_grids(description.grid.size)
    copies = [span._replace(symmetry=move.number) for move in moves for span in splits["train"]]
    return Manifest(
        tokenizer=_name_in_store(tokenizer, name),
        fingerprint=tokenizer.fingerprint,
        streams={
            name: StreamShape(stream.size, grids[name])
            for name, stream in tokenizer.streams.items()
        },
        splits=splits | {"train": copies},
        rows_per_shard=math.ceil(writing.SHARD_POINTS / description.frame_points),
    )


def _name_in_store(tokenizer: PhaedraTokenizer, name: Any) -> str:
    """What a reader loads the tokenizer by: its bundled name, a copy, a path or a Hub id."""
    name = DEFAULT_TOKENIZER if name is None else name
    if name in bundled_names():
        return name
    if isinstance(name, PhaedraTokenizer) or tokenizer.num_parameters() <= COPIED_PARAMETERS:
        return TOKENIZER_FOLDER
    return str(Path(name).absolute() if Path(name).exists() else name)


def _begin(
    partial: Path, job: dict[str, Any], resume: bool, overwrite: bool, measure: Any
) -> Statistics:
    """Starts the unfinished folder, or checks that it is this job's. Returns its statistics."""
    plan = partial / _PLAN
    if resume and plan.exists():
        saved = json.loads(plan.read_text())
        if saved["job"] != job:
            raise UsageError(
                f"{partial} was begun with other files, flags or tokenizer. Resume with the first "
                "command, or start again with --overwrite."
            )
        return load_statistics(saved["statistics"])
    if plan.exists() and not overwrite:
        raise UsageError(
            f"{partial} is unfinished. Continue with --resume, or start again with --overwrite."
        )
    outputs.check_folder(
        partial, True, [_PLAN, f".{_PLAN}*", MANIFEST_FILE], "an unfinished token store"
    )
    statistics = measure()
    shutil.rmtree(partial, ignore_errors=True)
    with outputs.new_file(plan) as draft:
        draft.write_text(json.dumps({"job": job, "statistics": statistics}))
    return statistics


@dataclass
class _RowMaker:
    source: Source
    imported: AuthorsTokens | None
    codec: ChannelCodec
    moves: list[Symmetry]
    manifest: Manifest
    errors: Averages

    def rows(self, frames: Iterator[tuple[int, int, int]], bar: Any) -> Iterator[Row]:
        sizes = {name: stream.size for name, stream in self.manifest.streams.items()}
        for trajectory, frame, symmetry in frames:
            if self.imported:
                yield Row(trajectory, frame, self.imported.streams(trajectory, frame, sizes))
            else:
                yield self._encoded(trajectory, frame, self.moves[symmetry])
            bar.update()

    def _encoded(self, trajectory: int, frame: int, move: Symmetry) -> Row:
        description = self.codec.description

        def encoded(channel: Channel, values: np.ndarray) -> tuple[Ids, np.ndarray, Any]:
            if move.number:
                return self.codec.encode(channel, values), np.isnan(values), None
            ids, restored = self.codec.round_trip(channel, values)
            std = description.statistics[channel.name].std
            return ids, np.isnan(values), pointwise_errors(values, restored, std)

        fields = (
            sign
            * move.move(self.source.field(trajectory, frame, description.channels[origin].name))
            for origin, sign in zip(move.sources, move.signs, strict=True)
        )
        results = self.codec.each(encoded, zip(description.channels, fields, strict=True))
        streams, holes, errors = zip(*results, strict=True)
        for name, own in zip(description.channel_names, errors, strict=True):
            if own:
                self.errors.add(name, own)
        masks = [move.move(self.source.field(trajectory, frame, m.name)) for m in description.masks]
        return Row(
            trajectory,
            frame,
            stack_channels(list(streams)),
            holes=np.stack(holes) if any(h.any() for h in holes) else None,
            masks=np.stack(masks) if masks else None,
            symmetry=move.number,
        )


def _finish(
    writer: writing.StoreWriter, tokenizer: PhaedraTokenizer, terms: Provenance, out: Path
) -> Averages:
    if writer.manifest.tokenizer == TOKENIZER_FOLDER:
        tokenizer.save_pretrained(writer.folder / TOKENIZER_FOLDER)
    errors, clipped = Averages(), Counter[str]()
    for notes in writer.notes():
        errors.merge(notes["errors"])
        clipped.update(notes["clipped"])
    scores = {name: {"nMAE, %": own["nmae"]} for name, own in errors.by_channel().items()}
    writer.finish(asdict(replace(terms, variables=variable_table(writer.description, scores))))
    (writer.folder / _PLAN).unlink()
    outputs.move_into(writer.folder, out, MANIFEST_FILE)
    warn_of_clipping(clipped)
    return errors
