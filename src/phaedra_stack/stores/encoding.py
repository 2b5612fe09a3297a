"""Turns a source into a token store."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from phaedra_data import Description, Source, measure_statistics, split_source
from phaedra_data.core.description import Statistics
from phaedra_data.core.progress import progress
from phaedra_data.ingest.layouts.authors_tokens import AuthorsTokens, holds_authors_tokens
from phaedra_data.metrics import Averages
from phaedra_data.sampling.splits import Span, SplitLike, Splits
from phaedra_data.sampling.symmetries import Symmetry, symmetries
from phaedra_data.statistics.published import completed_statistics, declared_statistics
from phaedra_data.store import writing
from phaedra_data.store.manifest import Manifest, Row, Shard, StreamShape
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import TOKENIZER_COPY
from phaedra_stack.runtime import (
    TOKENIZER_FOLDER,
    default_tokenizer,
    load_tokenizer,
    on_main,
    processes,
)
from phaedra_stack.stores import unfinished
from phaedra_stack.stores.channels import ChannelCodec, warn_of_clipping
from phaedra_stack.stores.fidelity import Tally, warn_of_large_errors
from phaedra_stack.stores.provenance import terms_of, variable_table
from phaedra_stack.stores.rows import Place, RowEncoder
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_tokenizer import PhaedraTokenizer, bundled_names

# A larger tokenizer is named by the store, and not copied into it.
COPIED_PARAMETERS = 2**24


def encode_source(
    source: Source,
    out: str | Path,
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    statistics: StatisticsLike | None = None,
    split: SplitLike = None,
    augment: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    effort: int = 1,
    inputs: Iterable[object] = (),
) -> Averages:
    """Writes the store `out`, and returns the error that the tokens cause in each channel.

    The work is kept in `<out>.partial` until it is whole. The authors' token files are imported
    as they are, and have no error to report.

    Args:
        effort: 1 to 3. More searches longer for ids that the same decoder turns into better fields.
        inputs: Any other files behind this run, which must not be replaced.
    """
    out = Path(out).expanduser().resolve()
    name = tokenizer or default_tokenizer(len(source.description.grid.size))
    inputs = [source, statistics, None if name in bundled_names() else name, *inputs]
    partial = unfinished.folder_for(out)
    with ExitStack() as claim:
        on_main(
            lambda: claim.enter_context(
                outputs.claimed_folder(out, outputs.STORE, overwrite, inputs)
            )
        )
        job = _planned(source, name, statistics, split, augment, effort)
        chosen = on_main(
            lambda: unfinished.begin(
                partial, job.identity(), resume, overwrite, inputs, job.statistics
            )
        )
        writer = writing.StoreWriter(partial, job.description.with_statistics(chosen), job.manifest)
        try:
            _write_shards(job, writer)
        except BaseException as error:
            # Only a refusal of a first attempt takes finished shards with it.
            if not unfinished.has_shards(partial) or (isinstance(error, ValueError) and not resume):
                unfinished.discard(partial)
            raise
        processes().wait_for_everyone()
        return on_main(lambda: _finish(job, writer, out))


@dataclass(frozen=True)
class _Job:
    """`description` is of the fields, also where the source holds the authors' ids."""

    source: Source
    imported: AuthorsTokens | None
    tokenizer: PhaedraTokenizer
    description: Description
    given: Statistics | None
    training: list[Span]
    moves: list[Symmetry]
    manifest: Manifest

    def identity(self) -> dict[str, Any]:
        """Differs between jobs whose shards must not be mixed."""
        return {
            "data": self.description.digest(),
            "files": [self.source.stamp, self.source.hole_value],
            "store": self.manifest.to_json(),
        }

    def statistics(self) -> Statistics:
        return self.given or measure_statistics(self.source, self.training)


def _planned(
    source: Source,
    name: str | Path | PhaedraTokenizer,
    statistics: StatisticsLike | None,
    split: SplitLike,
    augment: bool,
    effort: int,
) -> _Job:
    tokenizer = load_tokenizer(name)
    if effort not in tokenizer.efforts:
        raise UsageError(
            f"This tokenizer has no $effort. Use {' or '.join(map(str, tokenizer.efforts))}.",
            effort=effort,
        )
    given = None if statistics is None else load_statistics(statistics)
    description, imported = source.description, None
    if holds_authors_tokens(description):
        _check_import(tokenizer, given, augment)
        imported = AuthorsTokens(source)
        description = imported.describe_fields(tokenizer.config.patch_size)
    splits = split_source(description, split)
    if given := given or declared_statistics(description):
        given = completed_statistics(source, given, splits["train"])
        description = description.with_statistics(given)
    moves = symmetries(description) if augment else [Symmetry.identity(len(description.channels))]
    manifest = replace(_manifest(description, tokenizer, name, splits, moves), effort=effort)
    return _Job(source, imported, tokenizer, description, given, splits["train"], moves, manifest)


def _check_import(
    tokenizer: PhaedraTokenizer, statistics: Statistics | None, augment: bool
) -> None:
    if tokenizer.config.backbone != "paper" or not statistics or augment:
        raise UsageError(
            "These are the authors' tokens. They decode only with the authors' weights and "
            "statistics, and cannot be augmented. Pass $tokenizer and $statistics, or that of "
            "their set.",
            tokenizer="llingsch/phaedra",
            statistics="CE-KH",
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
            "another $tokenizer.",
            tokenizer=...,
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
    if name in bundled_names():
        return name
    if isinstance(name, PhaedraTokenizer) or tokenizer.num_parameters() <= COPIED_PARAMETERS:
        return TOKENIZER_FOLDER
    return str(Path(name).absolute() if Path(name).exists() else name)


def _write_shards(job: _Job, writer: writing.StoreWriter) -> None:
    """This process's share of those that are not there yet."""
    state = processes()
    share = job.manifest.shards[state.process_index :: state.num_processes]
    shards = [shard for shard in share if not writer.is_written(shard)]
    sizes = {name: stream.size for name, stream in job.manifest.streams.items()}

    def rows(shard: Shard, notes: dict[str, Any]) -> Iterator[Row]:
        codec = ChannelCodec(job.tokenizer, writer.description, effort=job.manifest.effort)
        encoder, places = RowEncoder(job.source, codec, job.moves), writer.frames(shard)
        for row in _imported(job.imported, places, sizes) if job.imported else encoder.rows(places):
            yield row
            bar.update()
        notes |= {"tally": encoder.tally.to_json(), "clipped": codec.clipped}

    with progress("Encoding", sum(s.stop - s.first for s in shards), unit="frame") as bar:
        for shard in shards:
            notes: dict[str, Any] = {}
            writer.write(shard, rows(shard, notes), notes)


def _imported(
    tokens: AuthorsTokens, places: Iterable[Place], sizes: dict[str, int]
) -> Iterator[Row]:
    for trajectory, frame, _ in places:
        yield Row(trajectory, frame, tokens.streams(trajectory, frame, sizes))


def _finish(job: _Job, writer: writing.StoreWriter, out: Path) -> Averages:
    tally, clipped, description = Tally(), Counter[str](), writer.description
    for notes in writer.notes():
        tally.merge(notes["tally"])
        clipped.update(notes["clipped"])
    declared = {channel.name for channel in description.channels if channel.non_negative}
    fidelity = tally.fidelity(description.statistics, declared)
    scores = {name: {"nMAE, %": one["nmae"]} for name, one in tally.errors.by_channel().items()}
    terms = job.tokenizer.provenance.inherited(None).joined(terms_of(job.source))
    terms = replace(terms, variables=variable_table(description, scores))
    remedy = "Every shard is kept. Free some space, and continue with $resume."
    with outputs.explaining_failed_writes(out, remedy, resume=True):
        copy = []
        if job.manifest.tokenizer == TOKENIZER_FOLDER:
            job.tokenizer.save_pretrained(writer.folder / TOKENIZER_FOLDER)
            copy = list(TOKENIZER_COPY)
        files = writer.finish(asdict(terms), fidelity)
        outputs.replace_contents(out, outputs.STORE, writer.folder, [*copy, *files])
    unfinished.discard(writer.folder)
    warn_of_clipping(clipped)
    in_range = {name: measured for name, measured in fidelity.items() if name not in clipped}
    warn_of_large_errors(in_range, description.statistics, job.tokenizer, job.manifest.effort)
    return tally.errors
