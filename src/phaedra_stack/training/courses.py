"""What the two ways of training a surrogate share: on decoded fields, and on the ids themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch.utils.data import Dataset
from transformers import PreTrainedModel

from phaedra_ar import PRESETS, PhaedraARConfig, PhaedraForCausalLM
from phaedra_ar.configuration import NETWORK_SIZES, layout_settings
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.errors import UsageError
from phaedra_stack.training.loop import Monitor, Summary
from phaedra_stack.training.settings import Recipe, Settings
from phaedra_stack.training.stores import LaidOutStore, Request
from phaedra_stack.training.trained import TrainedModel

WIDE = Recipe(batch_size=8, rate=0.0005, matrix_rate=0.004, mixed_precision=True)
WIDE_FROM = 384


@dataclass(frozen=True)
class Plan:
    """What was asked for. `origin` is the text of the preset, or the name of `base`."""

    data: Sequence[LaidOutStore]
    request: Request
    settings: Settings
    origin: str
    base: TrainedModel | None
    noise: float | None

    def recipe(self, model: PreTrainedModel, narrow: Recipe) -> Recipe:
        return WIDE if model.config.hidden_size >= WIDE_FROM else narrow

    def identity(self, noise: float) -> list[Any]:
        """A checkpoint is resumed only by a run for which this prints the same."""
        checksums = [sorted(data.store.manifest.checksums.values()) for data in self.data]
        layouts = [data.trained.layout for data in self.data]
        return [checksums, layouts, self.origin, self.request.context, noise]


class Course(Protocol):
    """All that the training loop needs, and what comes after it."""

    model: PreTrainedModel
    recipe: Recipe
    samples: Dataset[Any]
    collate: Callable[[list[Any]], dict[str, Any]]
    identity: list[Any]
    monitor: Monitor | None

    def finish(self, summary: Summary) -> list[tuple[TrainedSource, dict[str, Any]]]:
        """Each distinct source, with its channels' scores for the card."""
        ...


def new_config(plan: Plan, **changes: Any) -> PhaedraARConfig:
    """Of the preset's or the base's sizes, with the base's names first."""
    tokenizer, layouts = plan.request.tokenizer, [data.trained.layout for data in plan.data]
    streams, earlier = tokenizer.streams, plan.base.model.config if plan.base else None
    if not all(stream.ordered for stream in streams.values()):
        raise UsageError(
            "The ids of a learned codebook have no order, and this model predicts ids as numbers. "
            "Encode with an FSQ tokenizer, or use $preset.",
            preset="llama",
        )
    if plan.base and isinstance(plan.base.model, PhaedraForCausalLM):
        sizes = {key: getattr(earlier, key) for key in NETWORK_SIZES}
    else:
        sizes = PRESETS[plan.origin]
    for key, kind in (("variable_names", "variables"), ("parameter_names", "parameters")):
        names = [name for layout in layouts for name in getattr(layout, kind)]
        changes[key] = [*getattr(earlier, key, ()), *names]
    return PhaedraARConfig(
        **sizes | layout_settings(layouts[0]) | changes,
        context=plan.request.context,
        tokenizer_fingerprint=tokenizer.fingerprint,
        stream_names=list(streams),
        stream_levels=[list(stream.levels) for stream in streams.values()],
    )
