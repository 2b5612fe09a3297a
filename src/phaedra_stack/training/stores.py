"""Checks that token stores can train a surrogate, and lays each one out as a sequence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from phaedra_ar import SequenceLayout
from phaedra_data import DataError, TokenStore
from phaedra_data.core.calendar_fields import CLOCKS, year_seconds
from phaedra_data.core.grid import Orientation
from phaedra_data.core.names import find, require
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.sources import (
    HOLES,
    SOURCE,
    ParameterRange,
    TrainedSource,
    clock_names,
    source_scalars,
)
from phaedra_stack.training.sequences import StoreSequences
from phaedra_tokenizer import PhaedraTokenizer


def lay_out(
    stores: Sequence[TokenStore],
    tokenizer: PhaedraTokenizer,
    given: Sequence[str],
    earlier: Mapping[str, ParameterRange],
) -> list[StoreSequences]:
    """`earlier` are the ranges of the model that is fine-tuned, if any."""
    for store in stores:
        _check_series(store)
    for pair in combinations(stores, 2):
        _check_orientation(*pair)
    known = [n for s in stores for n in (*s.description.variables, *s.description.channel_names)]
    asked = {_given_name(typed, dict.fromkeys(known)) for typed in given}
    scalars = [source_scalars(store.description) for store in stores]
    conditioned = any(own != scalars[0] for own in scalars) or any(
        name.startswith(SOURCE) for name in earlier
    )
    values: dict[str, list[float]] = defaultdict(list)
    for store, own in zip(stores, scalars, strict=True):
        trained_on = [span.trajectory for span in store.manifest.splits["train"]] or [0]
        for name, each in store.description.parameters.items():
            values[name] += [each[trajectory] for trajectory in trained_on]
        for name in own if conditioned else ():
            values[name].append(own[name])
    ranges = {name: ParameterRange.of(own, earlier.get(name)) for name, own in values.items()}
    laid_out = []
    for store, own in zip(stores, scalars, strict=True):
        conditions = [*(own if conditioned else ()), *_site_fields(store, asked - set(known))]
        layout = _layout(store, tokenizer, asked, conditions)
        laid_out.append(StoreSequences(store, TrainedSource(store.description, layout), ranges))
    return laid_out


def _given_name(typed: str, known: Mapping[str, None]) -> str:
    clock = find(typed.replace("-", "_").replace(" ", "_"), CLOCKS)
    return find(typed, known) or clock or require(typed, [*known, *CLOCKS], "variable")


def _site_fields(store: TokenStore, clocks: set[str]) -> list[str]:
    if clocks:
        year_seconds(store.description)
        if any(span.symmetry for span in store.manifest.splits["train"]):
            raise UsageError(
                f"Mirrored fields have no local time. Encode {store.path} without --augment."
            )
    has_holes = store.row(0, 0).holes is not None
    return [*clock_names(store.description, clocks), *[HOLES] * has_holes]


def _layout(
    store: TokenStore, tokenizer: PhaedraTokenizer, asked: set[str], conditions: list[str]
) -> SequenceLayout:
    description, patch = store.description, tokenizer.config.patch_size
    grid, names = tokenizer.token_grid(description.grid.size), description.channel_names
    if any(stream.grid != grid for stream in store.manifest.streams.values()):
        raise UsageError(
            f"The streams of {store.path} lie on several grids, and a surrogate interleaves them "
            "site by site. Encode with a tokenizer of one grid, such as compact-4x4."
        )
    givens = sorted(
        c.name
        for c in description.channels
        if asked & {c.name, c.variable} or description.is_static(c)
    )
    if len(givens) == len(names):
        raise UsageError(
            "Every variable is given, and none is left to predict. Name fewer in --given."
        )
    first, second = (axis.periodic and axis.size % patch == 0 for axis in description.grid.axes)
    return SequenceLayout(
        grid=grid,
        variables=(*givens, *sorted(set(names) - set(givens))),
        givens=tuple(givens),
        periodic=(first, second),
        parameters=(*sorted(description.parameters), *sorted(conditions)),
        streams={name: stream.size for name, stream in tokenizer.streams.items()},
    )


def _check_series(store: TokenStore) -> None:
    description = store.description
    if max(description.lengths) < 2:
        raise UsageError(
            f"{store.path} is steady: it has no frames that follow each other. If one of its axes "
            "is time, encode it again with --dims, or its files with --join time."
        )
    uneven = sum(len(description.breaks(i)) for i in range(len(description.lengths)))
    if 2 * uneven > sum(description.lengths) - len(description.lengths):
        raise UsageError(
            f"The times of {store.path} are uneven, and a surrogate has one time step. Resample "
            "them."
        )


def _check_orientation(first: TokenStore, other: TokenStore) -> None:
    """Nothing tells the model that one grid is another's mirror image."""
    with suppress(DataError):
        if first.description.grid.orient(other.description.grid, "") != Orientation():
            raise UsageError(
                f"{first.path} and {other.path} differ in the order or direction of their axes. "
                "Encode their files together."
            )
