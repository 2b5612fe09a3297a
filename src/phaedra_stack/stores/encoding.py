"""Turns a source into a token store."""

import math
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from phaedra_data import DataWarning, Description, Source, measure_statistics, split_source
from phaedra_data.core.description import Statistics
from phaedra_data.core.progress import is_first_process, progress
from phaedra_data.ingest.layouts.authors_tokens import AuthorsTokens, holds_authors_tokens
from phaedra_data.metrics import Averages
from phaedra_data.sampling.splits import Span, SplitLike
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
from phaedra_stack.stores.channels import ChannelCodec
from phaedra_stack.stores.choosing import Sample, finest_tokenizer
from phaedra_stack.stores.correcting import Corrector
from phaedra_stack.stores.fidelity import Tally, warn_of_large_errors
from phaedra_stack.stores.max_errors import MaxErrorLike, max_errors
from phaedra_stack.stores.provenance import terms_of, variable_table
from phaedra_stack.stores.regridded import checked_loss
from phaedra_stack.stores.rows import Place, RowEncoder
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_tokenizer import PhaedraTokenizer, bundled_names

# A larger tokenizer is named by the store, and not copied into it.
COPIED_PARAMETERS = 2**24
# More patches than this beyond the tokens' range are no outliers, but a sign of wrong statistics.
OUT_OF_RANGE_SHARE = 0.01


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
    max_error: MaxErrorLike = None,
) -> Averages:
    """Writes the store `out`, and returns the error with which each channel decodes.

    The work is kept in `<out>.partial` until it is whole. The authors' token files are imported
    as they are, and have no error to report. What a regridding loses is `regridding_nrmse`.

    Args:
        tokenizer: By default, the smallest bundled one that keeps a sample of the data.
        max_error: The largest error at any point, for all variables or by name.
        effort: 1 to 3. More searches longer for ids that the same decoder turns into better fields.
        inputs: Any other files behind this run, which must not be replaced.
    """
    out = Path(out).expanduser().resolve()
    inputs = [source, statistics, None if tokenizer in bundled_names() else tokenizer, *inputs]
    partial = unfinished.folder_for(out)
    with ExitStack() as claim:
        on_main(
            lambda: claim.enter_context(
                outputs.claimed_folder(out, outputs.STORE, overwrite, inputs)
            )
        )
        lost = checked_loss(source, max_error)
        asked = _planned(source, tokenizer, statistics, split, augment, effort, max_error)
        plan = on_main(
            lambda: unfinished.begin(
                partial, asked.identity(), resume, overwrite, inputs, asked.measure
            )
        )
        job = asked.following(plan)
        writer = writing.StoreWriter(partial, job.description, job.manifest)
        try:
            if plan.tokenizer:
                _announce(job)
            _write_shards(job, writer, plan)
        except BaseException as error:
            # Only a refusal of a first attempt takes finished shards with it.
            if not unfinished.has_shards(partial) or (isinstance(error, ValueError) and not resume):
                unfinished.discard(partial)
            raise
        processes().wait_for_everyone()
        errors = on_main(lambda: _finish(job, writer, out))
    for name, loss in lost.items():
        errors.add(name, {"regridding_nrmse": loss})
    return errors


@dataclass(frozen=True)
class _Job:
    """`description` is of the fields, also where the source holds the authors' ids.

    With `chooses`, the tokenizer only stands in until the plan names one.
    """

    source: Source
    imported: AuthorsTokens | None
    tokenizer: PhaedraTokenizer
    description: Description
    given: Statistics | None
    training: list[Span]
    moves: list[Symmetry]
    manifest: Manifest
    max_errors: dict[str, float]
    chooses: bool

    def identity(self) -> dict[str, Any]:
        """Differs between jobs whose shards must not be mixed."""
        return {
            "data": self.description.digest(),
            "files": [self.source.stamp, self.source.hole_value],
            "store": self.manifest.to_json(),
            "chooses": self.chooses,
            "limits": repr([[c.bounds for c in self.description.channels], self.max_errors]),
        }

    def measure(self) -> unfinished.Plan:
        statistics = self.given or measure_statistics(self.source, self.training)
        if self.imported:
            return unfinished.Plan(statistics)
        spans = self.training or [span for one in self.manifest.splits.values() for span in one]
        sample = Sample(self.source.with_statistics(statistics), spans)
        finest = finest_tokenizer(self.description.grid.rank)
        chosen = sample.smallest_tokenizer() if self.chooses else None
        is_finest = chosen == finest or self.tokenizer.fingerprint == _fingerprint(finest)
        return unfinished.Plan(statistics, chosen, sample.rms_errors() if is_finest else {})

    def following(self, plan: unfinished.Plan) -> "_Job":
        """The job with the plan's statistics, tokenizer and format."""
        tokenizer, manifest = self.tokenizer, self.manifest
        if plan.tokenizer:
            tokenizer = load_tokenizer(plan.tokenizer)
            manifest = replace(manifest, **_tokens(self.description, tokenizer, plan.tokenizer))
        return replace(
            self,
            tokenizer=tokenizer,
            description=self.description.with_statistics(plan.statistics),
            manifest=replace(manifest, format_version=plan.format_version),
        )


@cache
def _fingerprint(bundled: str) -> str:
    return load_tokenizer(bundled).fingerprint


def _planned(
    source: Source,
    named: str | Path | PhaedraTokenizer | None,
    statistics: StatisticsLike | None,
    split: SplitLike,
    augment: bool,
    effort: int,
    max_error: MaxErrorLike,
) -> _Job:
    name = named or default_tokenizer(source.description.grid.rank)
    tokenizer = load_tokenizer(name)
    if effort not in tokenizer.efforts:
        raise UsageError(
            f"This tokenizer has no $effort. Use {' or '.join(map(str, tokenizer.efforts))}.",
            effort=effort,
        )
    given = None if statistics is None else load_statistics(statistics)
    description, imported = source.description, None
    if holds_authors_tokens(description):
        _check_import(tokenizer, given, augment, max_error)
        imported = AuthorsTokens(source)
        description = imported.describe_fields(tokenizer.config.patch_size)
    splits = split_source(description, split)
    if given := given or declared_statistics(description):
        given = completed_statistics(source, given, splits["train"])
        description = description.with_statistics(given)
    moves = symmetries(description) if augment else [Symmetry.identity(len(description.channels))]
    bounds, training = max_errors(max_error, description), splits["train"]
    copies = [span._replace(symmetry=move.number) for move in moves for span in training]
    manifest = Manifest(
        **_tokens(description, tokenizer, name),
        splits=splits | {"train": copies},
        rows_per_shard=math.ceil(writing.SHARD_POINTS / description.frame_points),
        effort=effort,
        max_error={channel: bound for channel, bound in bounds.items() if bound < math.inf},
    )
    return _Job(
        source,
        imported,
        tokenizer,
        description,
        given,
        training,
        moves,
        manifest,
        bounds,
        not named,
    )


def _check_import(
    tokenizer: PhaedraTokenizer, statistics: Statistics | None, augment: bool, max_error: object
) -> None:
    if max_error is not None:
        raise UsageError(
            "These are the authors' tokens, without the fields that $max_error would compare them "
            "with. Leave it out.",
            max_error=...,
        )
    if tokenizer.config.backbone != "paper" or not statistics or augment:
        raise UsageError(
            "These are the authors' tokens. They decode only with the authors' weights and "
            "statistics, and cannot be augmented. Pass $tokenizer and $statistics, or that of "
            "their set.",
            tokenizer="llingsch/phaedra",
            statistics="CE-KH",
        )


def _tokens(description: Description, tokenizer: PhaedraTokenizer, name: Any) -> dict[str, Any]:
    """The keys of the manifest that depend on the tokenizer."""
    if not tokenizer.streams:
        raise UsageError(
            "A continuous autoencoder has no ids to store. Score it with evaluate, or encode with "
            "another $tokenizer.",
            tokenizer=...,
        )
    grids = tokenizer.stream_grids(description.grid.size)
    return {
        "tokenizer": _name_in_store(tokenizer, name),
        "fingerprint": tokenizer.fingerprint,
        "streams": {
            n: StreamShape(stream.size, grids[n]) for n, stream in tokenizer.streams.items()
        },
    }


def _name_in_store(tokenizer: PhaedraTokenizer, name: Any) -> str:
    """What a reader loads the tokenizer by: its bundled name, a copy, a path or a Hub id."""
    if name in bundled_names():
        return name
    if isinstance(name, PhaedraTokenizer) or tokenizer.num_parameters() <= COPIED_PARAMETERS:
        return TOKENIZER_FOLDER
    path = Path(name).expanduser()
    return str(path.absolute() if path.exists() else name)


def _announce(job: _Job) -> None:
    if is_first_process():
        name = job.manifest.tokenizer
        if name == finest_tokenizer(job.description.grid.rank):
            reason = "no smaller bundled tokens keep this data"
        else:
            reason = "the smallest bundled tokens that keep this data"
        print(f"Encoding with {name}: {reason}.", file=sys.stderr)


def _write_shards(job: _Job, writer: writing.StoreWriter, plan: unfinished.Plan) -> None:
    """This process's share of those that are not there yet."""
    state = processes()
    share = job.manifest.shards[state.process_index :: state.num_processes]
    shards = [shard for shard in share if not writer.is_written(shard)]
    sizes = {name: stream.size for name, stream in job.manifest.streams.items()}
    # Shards of version 2 have no place for corrections.
    unbounded = None if plan.format_version > 2 else math.inf
    correctors = [
        Corrector(
            job.description, c, job.max_errors.get(c.name, unbounded), plan.rms_errors.get(c.name)
        )
        for c in job.description.channels
    ]

    def rows(shard: Shard, notes: dict[str, Any]) -> Iterator[Row]:
        codec = ChannelCodec(job.tokenizer, writer.description, effort=job.manifest.effort)
        encoder, places = RowEncoder(job.source, codec, job.moves, correctors), writer.frames(shard)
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
    excused = {*_warn_of_wrong_statistics(job, clipped), *job.manifest.max_error}
    unbounded = {name: measured for name, measured in fidelity.items() if name not in excused}
    warn_of_large_errors(unbounded, description.statistics, job.tokenizer, job.manifest.effort)
    return tally.errors


def _warn_of_wrong_statistics(job: _Job, clipped: Counter[str]) -> list[str]:
    """Returns the channels of which much lies beyond the tokens' range."""
    rows = sum(shard.stop - shard.first for shard in job.manifest.shards)
    patches = rows * math.prod(job.tokenizer.token_grid(job.description.grid.size))
    names = [name for name, count in clipped.items() if count > OUT_OF_RANGE_SHARE * patches]
    for name in names:
        message = (
            f"{name} is out of range: {clipped[name] / patches:.0%} of its patches lie too many "
            "standard deviations from the mean for tokens, and only bulky corrections can keep "
            "them. Give a larger std with $statistics, or encode the logarithm."
        )
        warnings.warn(DataWarning(message, statistics=...), stacklevel=3)
    return names
