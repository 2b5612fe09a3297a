"""How the members of a network that reads ids are sampled."""

import math
from dataclasses import dataclass
from typing import Any

from transformers import LogitsProcessorList, TemperatureLogitsWarper, TopPLogitsWarper

from phaedra_stack.errors import UsageError


@dataclass(frozen=True)
class Sampling:
    """Both act on each token's distribution, as in transformers. At 1 they change nothing."""

    temperature: float = 1.0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.temperature < math.inf and 0 < self.top_p <= 1):
            raise UsageError(
                "Give a $temperature above 0, and a $top_p above 0 and up to 1.",
                temperature=...,
                top_p=...,
            )

    def check_use(self, members: int | None, drafts: bool) -> None:
        if self != Sampling() and (drafts or not members):
            raise UsageError(
                "$temperature and $top_p shape the $members of a model that reads ids, such as "
                "one of train-ar $network. Otherwise leave them out.",
                **dict.fromkeys(("temperature", "top_p", "members"), ...),
                network="gpt",
            )

    def warp(self) -> Any:
        warpers = LogitsProcessorList()
        if self.temperature != 1:
            warpers.append(TemperatureLogitsWarper(float(self.temperature)))
        if self.top_p != 1:
            warpers.append(TopPLogitsWarper(self.top_p))
        return warpers or None
