"""Starts a new model from a pretrained one, taking only as much of its output as proves right.

A pretrained network's corrections join the linear path's least squares. Where they are of no use,
because the physics is other or a variable shares only its name, they are scaled to nothing, and
training starts from the same forecasts as it would from scratch.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from phaedra_ar import PhaedraForCausalLM, SequenceLayout
from phaedra_ar.configuration import places_of
from phaedra_ar.fitting import Regression
from phaedra_ar.losses import Examples
from phaedra_ar.networks.draft import Drafter
from phaedra_stack.training.examples import StoreExamples
from phaedra_stack.training.paths import fitting_batches
from phaedra_stack.training.trained import TrainedModel

_BY_VARIABLE = ("read_level", "read_more", "write", "write_error")
# Each law is tried on a few points, and the best of them on more.
_SCREENED_POINTS, _SHORTLIST, _TRIED_POINTS = 2**14, 3, 2**18


class Origin(NamedTuple):
    """The pretrained model's rows for a source's variables, and its vector for the source."""

    variables: Sequence[int]
    source: Tensor


@torch.no_grad()
def copy_weights(model: PhaedraForCausalLM, base: PhaedraForCausalLM) -> None:
    """All that have the same shape and meaning. A model that reads ids gives its frame level."""
    pretrained = base.state_dict()
    if not base.config.drafts:
        frame = {n: x for n, x in pretrained.items() if n.startswith("network.frame.")}
        pretrained = {n.replace(".frame.", ".drafter.frame."): x for n, x in frame.items()}
    same_ids = model.config.tokenizer_fingerprint == base.config.tokenizer_fingerprint
    for name, tensor in model.state_dict().items():
        if ".paths." in name or not (same_ids or ".drafter." in name) or name not in pretrained:
            continue
        # Tables of names have grown at their ends.
        if (old := pretrained[name][: len(tensor)]).shape[1:] == tensor.shape[1:]:
            tensor[: len(old)] = old


@torch.no_grad()
def adapt(model: PhaedraForCausalLM, base: TrainedModel, sources: Sequence[StoreExamples]) -> None:
    """Gives each source the rows that predict it best, at the strength that least squares finds."""
    pretrained, drafter = base.model, model.drafting.drafter
    if not isinstance(pretrained, PhaedraForCausalLM) or not pretrained.config.drafts:
        return
    if len(pretrained.config.grid) != len(model.config.grid):
        return
    old, settled = pretrained.drafting.drafter, set[str]()
    for examples in sources:
        layout, path = examples.layout, drafter.path(examples.layout)
        if path is None or settled & set(layout.variables):
            continue
        settled |= set(layout.variables)
        laws = _ranked(drafter, old, examples, _laws(old, layout), _SCREENED_POINTS)
        origins = [*_origins(base, old, examples), *laws[:_SHORTLIST]]
        _take_rows(drafter, old, layout, _ranked(drafter, old, examples, origins, _TRIED_POINTS)[0])
        batches = fitting_batches(examples)
        corrections = [_correction(drafter, layout, batch)[0] for batch in batches]
        factors = Regression(path, batches, layout).fit(examples.task.in_time, corrections)
        rows = [model.config.variable_names.index(name) for name in layout.predicted]
        drafter.write.weight[rows] *= factors[:, None, None].to(path.scale.device)


def _ranked(
    drafter: Drafter, old: Drafter, examples: StoreExamples, origins: Iterable[Origin], points: int
) -> list[Origin]:
    trial = list(examples.spread(max(2, points // examples.points), augmented=True))

    def misfit(origin: Origin) -> float:
        _take_rows(drafter, old, examples.layout, origin)
        return _unexplained(drafter, examples.layout, trial)

    return sorted(origins, key=misfit)


def _laws(old: Drafter, layout: SequenceLayout) -> Iterator[Origin]:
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
        for table in _BY_VARIABLE if row >= 0 else ():
            new_row = drafter.config.variable_names.index(name)
            getattr(drafter, table).weight[new_row] = getattr(old, table).weight[row]
    drafter.source.weight[drafter.source_row(layout.source, 1)] = origin.source


def _correction(drafter: Drafter, layout: SequenceLayout, batch: Examples) -> tuple[Tensor, Tensor]:
    """The network's, and the one that would be right."""
    givens, target = batch["targets"][:, 0].tensor_split([len(layout.givens)], 1)
    draft = drafter(batch["context"], layout, batch["parameters"][:, 0], givens, [0] * layout.rank)
    return draft.correction, (target - draft.fields) / draft.scale + draft.correction


def _unexplained(drafter: Drafter, layout: SequenceLayout, batches: Sequence[Examples]) -> float:
    """The share of the linear path's error that the corrections leave, at their best strength."""
    pairs = [_correction(drafter, layout, batch) for batch in batches]
    offered, needed = (torch.cat(x).transpose(0, 1).flatten(1) for x in zip(*pairs, strict=True))
    offered = offered * ~needed.isnan()
    return float(1 - torch.cosine_similarity(offered, needed.nan_to_num()).square().mean())
