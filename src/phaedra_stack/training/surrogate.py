"""Trains or fine-tunes a surrogate on token stores."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch.utils.data import default_collate
from transformers import set_seed

from phaedra_ar import PhaedraARConfig, PhaedraForCausalLM, SequenceLayout, Vocabulary
from phaedra_data import Description, TokenStore
from phaedra_data.grid import Orientation
from phaedra_data.names import listing, require
from phaedra_data.times import same_step
from phaedra_stack.decoding import tokenizer_of
from phaedra_stack.errors import UsageError
from phaedra_stack.forecaster import FORECASTER_FILE, Forecaster, ParameterRange
from phaedra_stack.training import folder
from phaedra_stack.training.loop import Summary, train
from phaedra_stack.training.sequences import Sequences
from phaedra_stack.training.settings import Recipe, Settings
from phaedra_tokenizer import PhaedraTokenizer

RECIPE = Recipe(batch_size=2, rate=0.003, matrix_rate=0.01)


def train_surrogate(
    stores: TokenStore | Sequence[TokenStore],
    out: str | Path,
    settings: Settings,
    preset: str = "small",
    start: str | Path | None = None,
    given: Sequence[str] = (),
    context: int | None = None,
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    overwrite: bool = False,
) -> Summary:
    """Trains on the stores' training splits, and saves a folder that `Forecaster` loads.

    Args:
        start: A surrogate to fine-tune, in place of a new model of the `preset`.
        given: Variables that are inputs and not predicted. Those without a time axis always are.
        context: The frames that a prediction sees: by default 1, or as many as `start` does.
        tokenizer: Where the stores' tokenizer is, if not where they say.
    """
    stores, out = [stores] if isinstance(stores, TokenStore) else stores, Path(out)
    folder.check(out, settings.resume, overwrite)
    base = Forecaster.from_pretrained(start) if start else None
    tokenizer = tokenizer_of(stores[0], base.tokenizer if base else tokenizer)
    for store in stores:
        tokenizer_of(store, tokenizer)
        _check_series(store)
        _check_alike(stores[0], store)
    description, changes = stores[0].description, {} if context is None else {"context": context}
    layout = _layout(description, tokenizer, given)
    set_seed(settings.seed)
    model = (
        base.model.adapted(layout, **changes)
        if base
        else _new_model(preset, layout, tokenizer, changes)
    )
    parameters = {name: _range(name, stores) for name in layout.parameters}
    samples = Sequences(stores, layout, model.config.context, parameters, settings.seed)
    facts = [
        [sorted(s.manifest.checksums.values()) for s in stores],
        layout,
        preset,
        model.config.context,
    ]
    summary = train(
        model,
        samples,
        out,
        settings,
        RECIPE,
        hashlib.sha256(repr(facts).encode()).hexdigest()[:12],
        _collate,
    )
    folder.save(Forecaster(model, tokenizer, description, parameters), out, FORECASTER_FILE)
    return summary


def _collate(samples: list[Any]) -> dict[str, Any]:
    return default_collate(samples) | {"balanced": True}


def _new_model(
    preset: str, layout: SequenceLayout, tokenizer: PhaedraTokenizer, changes: dict[str, int]
) -> PhaedraForCausalLM:
    streams = tokenizer.streams
    config = PhaedraARConfig.from_preset(
        preset,
        layout,
        stream_names=list(streams),
        stream_levels=[list(stream.levels) for stream in streams.values()],
        tokenizer_fingerprint=tokenizer.fingerprint,
        **changes,
    )
    return PhaedraForCausalLM(config, Vocabulary(streams.values()))


def _layout(
    description: Description, tokenizer: PhaedraTokenizer, given: Sequence[str]
) -> SequenceLayout:
    names = description.channel_names
    asked = {
        require(typed, dict.fromkeys([*description.variables, *names]), "variable")
        for typed in given
    }
    givens = sorted(
        c.name
        for c in description.channels
        if asked & {c.name, c.variable} or description.is_static(c)
    )
    if len(givens) == len(names):
        raise UsageError(
            "Every variable is given, and none is left to predict. Name fewer in --given."
        )
    grid, patch = description.grid, tokenizer.config.patch_size
    first, second = (axis.periodic and axis.size % patch == 0 for axis in grid.axes)
    return SequenceLayout(
        grid=tokenizer.token_grid(grid.size),
        variables=(*givens, *sorted(set(names) - set(givens))),
        givens=tuple(givens),
        periodic=(first, second),
        parameters=tuple(sorted(description.parameters)),
        streams={name: stream.size for name, stream in tokenizer.streams.items()},
    )


def _range(name: str, stores: Sequence[TokenStore]) -> ParameterRange:
    values = [
        s.description.parameters[name][span.trajectory]
        for s in stores
        for span in s.manifest.splits["train"]
    ]
    return ParameterRange(min(values, default=0.0), max(values, default=0.0))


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


def _check_alike(first: TokenStore, other: TokenStore) -> None:
    ours, theirs = first.description, other.description
    steps = ours.time_step, theirs.time_step
    names = [{*d.channel_names, *d.parameters} for d in (ours, theirs)]
    if names[0] != names[1]:
        fault = (
            f"variables or parameters ({listing(sorted(names[0] ^ names[1]))}). Encode both with "
            "the same --variables."
        )
    elif (
        ours.grid.orient(theirs.grid, "Train on each alone.") != Orientation()
        or ours.grid.periodic != theirs.grid.periodic
    ):
        fault = "axis order or boundary. Encode their files together."
    elif steps[0] and steps[1] and not same_step(steps[1], steps[0]):
        fault = f"time step ({steps[0]:g} and {steps[1]:g}). Match them with --stride."
    elif ours.statistics != theirs.statistics:
        fault = f"statistics. Encode the second again, with --statistics {first.path}."
    else:
        return
    raise UsageError(f"{first.path} and {other.path} differ in their {fault}")
