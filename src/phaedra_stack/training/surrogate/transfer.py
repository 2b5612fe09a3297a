"""Starts a new model from a pretrained one, taking only as much of its output as proves right.

A pretrained network's corrections join the prior's regression. Where they are of no use,
because the physics is other or a variable shares only its name, they are scaled to nothing, and
training starts from the same forecasts as it would from scratch.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from phaedra_ar import PhaedraForCausalLM, SequenceLayout
from phaedra_ar.batch import Batch
from phaedra_ar.configuration import places_of
from phaedra_ar.networks.draft.drafter import Drafter
from phaedra_ar.prior.fitting import Regression
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.surrogate.prior import fitting_batches

# Each pretrained equation is tried on a few points, and the best of them on more.
_SCREENED_POINTS, _SHORTLIST, _TRIED_POINTS = 2**14, 3, 2**18


class Origin(NamedTuple):
    """The pretrained model's rows for a source's variables, and its vector for the source."""

    variables: Sequence[int]
    source: Tensor


@torch.no_grad()
def copy_weights(model: PhaedraForCausalLM, base: Any) -> None:
    """Copies all that have the same shape and meaning. The networks share their frame level."""
    pretrained = base.state_dict()
    if base.config.drafts != model.config.drafts:
        names = ["network.frame.", "network.drafter.frame."]
        theirs, ours = names[::-1] if base.config.drafts else names
        pretrained = {n.replace(theirs, ours): x for n, x in pretrained.items() if theirs in n}
    same_ids = model.config.tokenizer_fingerprint == base.config.tokenizer_fingerprint
    for name, tensor in model.state_dict().items():
        reads_fields = ".drafter." in name or ".frame." in name
        if ".paths." in name or not (same_ids or reads_fields) or name not in pretrained:
            continue
        # Tables of names have grown at their ends.
        if (old := pretrained[name][: len(tensor)]).shape[1:] == tensor.shape[1:]:
            tensor[: len(old)] = old


@torch.no_grad()
def adapt(model: PhaedraForCausalLM, base: TrainedModel, sources: Sequence[StoreExamples]) -> None:
    """Gives each source the rows that predict it best, at the strength that least squares finds."""
    pretrained: Any = base.model
    if not base.drafts or len(pretrained.config.grid) != len(model.config.grid):
        return
    drafter, old, settled = model.drafting.drafter, pretrained.drafting.drafter, set[str]()
    for examples in sources:
        layout = examples.layout
        if settled & set(layout.variables):
            continue
        settled |= set(layout.variables)
        equations = _ranked(model, old, examples, _equations(old, layout), _SCREENED_POINTS)
        origins = [*_origins(base, old, examples), *equations[:_SHORTLIST]]
        _take_rows(drafter, old, layout, _ranked(model, old, examples, origins, _TRIED_POINTS)[0])
        batches = fitting_batches(examples)
        corrections = [_correction(model, examples, batch)[0] for batch in batches]
        prior: Any = drafter.dynamics(layout).prior
        factors = Regression(prior, batches).fit(examples.task.in_time, corrections)
        rows = places_of(layout.predicted, model.config.variable_names)
        drafter.write.weight[rows] *= factors[:, None, None].to(model.device)


def _ranked(
    model: Any, old: Drafter, examples: StoreExamples, origins: Iterable[Origin], points: int
) -> list[Origin]:
    trial = list(examples.spread(max(2, points // examples.points), augmented=True))

    def misfit(origin: Origin) -> float:
        _take_rows(model.network.drafter, old, examples.layout, origin)
        return _unexplained(model, examples, trial)

    return sorted(origins, key=misfit)


def _equations(old: Drafter, layout: SequenceLayout) -> Iterator[Origin]:
    for number, names in enumerate(old.config.laws):
        if len(names) == len(layout.variables):
            yield Origin(places_of(names, old.config.variable_names), old.laws.weight[number])


def _origins(base: TrainedModel, old: Drafter, examples: StoreExamples) -> Iterator[Origin]:
    config, names = base.model.config, examples.layout.variables
    unknown = old.source.weight[Drafter.source_row(None, examples.context)]
    if len(names) <= len(config.placeholders):
        rows = map(config.variable_names.index, config.placeholders[: len(names)])
        yield Origin(list(rows), unknown)
    # A new name takes a row that the others leave free, which at least reads as a field.
    known = {
        name: config.variable_names.index(name) for name in names if name in config.variable_names
    }
    free = (row for row in range(len(config.variable_names)) if row not in known.values())
    by_name = [known[name] if name in known else next(free, -1) for name in names]
    alike = [s for s in base.sources if s.layout.variables == names] or base.sources[:1]
    for source in alike:
        yield Origin(by_name, old.source.weight[Drafter.source_row(source.layout.source, 1)])


def _take_rows(drafter: Drafter, old: Drafter, layout: SequenceLayout, origin: Origin) -> None:
    for name, row in zip(layout.variables, origin.variables, strict=True):
        tables = zip(drafter.variable_tables(), old.variable_tables(), strict=True)
        for ours, theirs in tables if row >= 0 else ():
            ours[drafter.config.variable_names.index(name)] = theirs[row]
    drafter.source.weight[drafter.source_row(layout.source, 1)] = origin.source


def _correction(model: Any, examples: StoreExamples, batch: Batch) -> tuple[Tensor, Tensor]:
    """The network's correction, and the one that would be right."""
    dynamics, offsets = examples.step(model.network, batch).dynamics, [0] * batch.layout.rank
    draft = model.network.drafter(batch.context, next(batch.conditions()), dynamics, None, offsets)
    return draft.correction, (batch.truth[:, 0] - draft.fields) / draft.scale + draft.correction


def _unexplained(model: Any, examples: StoreExamples, batches: Sequence[Batch]) -> float:
    """The share of the prior's error that the corrections leave, at their best strength."""
    pairs = [
        [x.transpose(0, 1).flatten(1) for x in _correction(model, examples, batch)]
        for batch in batches
    ]
    offered, needed = (torch.cat(x, 1) for x in zip(*pairs, strict=True))
    offered = offered * ~needed.isnan()
    return float(1 - torch.cosine_similarity(offered, needed.nan_to_num()).square().mean())
