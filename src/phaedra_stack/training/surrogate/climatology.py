"""Decides what a source's climatology follows, and fits it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from phaedra_ar.prior.climatology import fit_climatology
from phaedra_ar.prior.stencil import LinearPrior
from phaedra_data import TokenStore
from phaedra_data.core.calendar_fields import valid_times
from phaedra_data.core.months import DAY
from phaedra_stack.conditioning.parameters import CHANGE, CLOCK, FORCING, TREND
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training_data.climatology import is_dated

# Of the examples that it is fitted on. One that follows the time gets four times as many.
POINTS_AVERAGED = 2**23
# A cycle is told from the weather only if it comes twice. A frame short of that will do.
FEWEST_CYCLES = 1.9


def time_terms(examples: StoreExamples) -> dict[str, Any]:
    """The climatology follows the forcings, and the cycles that the training data repeat."""
    trained, names = examples.data.trained, examples.layout.parameters
    forcings = (i for i, name in enumerate(names) if name == TREND or name.startswith(FORCING))
    found: dict[str, Any] = {"forcings": tuple(forcings)}
    found["forcings_jump"] = any(name + CHANGE in names for name in names)
    for clock, key, share in (
        ("time_of_day", "clock", "day_share"),
        ("season", "season", "year_share"),
    ):
        if f"{CLOCK}{clock} sin" in names and not trained.takes_any_step:
            period = DAY if key == "clock" else trained.conditions.year
            places = tuple(names.index(f"{CLOCK}{clock} {part}") for part in ("sin", "cos"))
            if training_seconds(examples.data.store) >= FEWEST_CYCLES * period:
                found |= {key: places, share: trained.time_step / period}
    return found


def is_series(store: TokenStore) -> bool:
    """A dated record such as the weather's, and not a set of runs that start far from balance."""
    return is_dated(store.description) and len(store.description.lengths) == 1


def training_seconds(store: TokenStore) -> float:
    """From the first date of the training split to its last."""
    spans = store.manifest.splits["train"]
    dates = [valid_times(store.description, s.trajectory)[[s.start, s.stop - 1]] for s in spans]
    return float(np.ptp(dates)) if dates else 0.0


def set_climatology(prior: LinearPrior, examples: StoreExamples, splits: Sequence[str]) -> None:
    each = examples.unhidden().uncropped().with_context(1)
    wanted = examples.count_for(POINTS_AVERAGED * (4 if prior.shape.follows_time else 1))
    sizes = {split: len(each.windows(1, split)) for split in splits}
    share = min(1, wanted / sum(sizes.values()))
    counts = {split: math.ceil(share * size) for split, size in sizes.items() if size}
    batches = (b for split, n in counts.items() for b in each.spread(n, 1, split, augmented=True))
    fit_climatology(prior, batches, sum(counts.values()), examples.task.in_time)


def learnt_splits(examples: StoreExamples, drafts: bool) -> list[str]:
    """The newest frames tell most of a series' trend, so its climatology gets them in the end."""
    trained = examples.data.trained
    is_single = len(trained.description.lengths) == 1 and examples.task.in_time
    follows_time = drafts and (trained.has_clock or trained.forcing_series)
    return ["train", "validation"] if follows_time and is_single else ["train"]


def refit_climatology(model: Any, examples: StoreExamples) -> None:
    prior = model.network.drafter.paths[examples.layout.source]
    if prior.shape.has_normals and len(splits := learnt_splits(examples, drafts=True)) > 1:
        set_climatology(prior, examples, splits)
