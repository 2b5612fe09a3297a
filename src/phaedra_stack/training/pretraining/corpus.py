"""The stores that a foundation model learns from besides its sources, and their shares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from phaedra_data import TokenStore
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import is_sharded, processes
from phaedra_stack.tasks import TASKS
from phaedra_stack.training.data.batches import Feed
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.data.layouts import lay_out
from phaedra_stack.training.pretraining.feeds import (
    MOST_FRAMES,
    PLACEHOLDERS,
    EquationFeed,
    UnnamedFeed,
)
from phaedra_stack.training.surrogate.plan import Plan
from phaedra_stack.training.surrogate.planning import store_examples

# Of the steps: for the sources, the unnamed stores, and the stores of one equation each.
_SHARES = (0.34, 0.3, 0.36)


class Corpus:
    """It is empty in any training but a pretraining."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.unnamed = [UnnamedFeed(self._examples(store, MOST_FRAMES)) for store in plan.unnamed]
        self.equations = [
            EquationFeed(self._examples(store, 1), number) for number, store in enumerate(plan.laws)
        ]
        self.examples = [feed.examples for feed in self.unnamed] + [
            f.examples for f in self.equations
        ]

    def _examples(self, store: TokenStore, frames: int) -> StoreExamples:
        """A steady store is a map from its first variable."""
        names, steady = store.description.channel_names, max(store.description.lengths) < 2
        if len(names) > len(PLACEHOLDERS):
            raise UsageError(f"{store.path} has over {len(PLACEHOLDERS)} channels. Encode fewer.")
        task, context = (TASKS["map"], 1) if steady else (TASKS["forecast"], frames)
        request = replace(self.plan.request, given=names[:steady], task=task, context=context)
        return store_examples(self.plan, lay_out([store], request)[0], request).uncropped()

    def settings(self) -> dict[str, Any]:
        """What the model's config needs for these stores."""
        settings: dict[str, Any] = {"laws": [feed.names for feed in self.equations]}
        if self.examples:
            settings["variable_names"] = PLACEHOLDERS
        if self.unnamed:
            frames = max(self.plan.request.context, MOST_FRAMES)
            settings |= {"context": frames, "reads_unnamed": True}
        return settings

    def mixed_with(self, sources: Sequence[Feed]) -> tuple[list[Feed], list[float] | None]:
        """This process's feeds and their weights. Those of one kind count alike."""
        if not self.examples:
            return list(sources), None
        kinds = [own_share(feeds) for feeds in (sources, self.unnamed, self.equations)]
        pairs = zip(_SHARES, kinds, strict=True)
        weights = [share / len(feeds) for share, feeds in pairs for _ in feeds]
        return [feed for feeds in kinds for feed in feeds], weights


def own_share(feeds: Sequence[Feed]) -> Sequence[Feed]:
    """A step then learns from several equations, and no frame is decoded twice."""
    if not feeds or is_sharded():
        # Shards are exchanged at every layer, so all processes must take the same steps.
        return feeds
    return feeds[processes().process_index % len(feeds) :: processes().num_processes]
