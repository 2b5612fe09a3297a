"""How well each stream uses its vocabulary (SM.3.3), from counts that grow as tokens stream by."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

USAGE_METRICS = ("utilization", "entropy", "redundancy")


@dataclass
class TokenUsage:
    """`sizes` are the vocabularies' sizes, by stream."""

    sizes: Mapping[str, int]
    counts: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, ids: Mapping[str, np.ndarray]) -> None:
        self.merge({n: np.bincount(ids[n].ravel(), minlength=s) for n, s in self.sizes.items()})

    def merge(self, counts: Mapping[str, np.ndarray]) -> None:
        for name, added in counts.items():
            self.counts[name] = self.counts.get(name, 0) + added

    def scores(self) -> dict[str, dict[str, float]]:
        """For each stream: utilisation and redundancy in percent, and entropy in bits."""
        by_stream = {name: _usage(counts) for name, counts in self.counts.items()}
        return {
            metric: {name: usage[i] for name, usage in by_stream.items()}
            for i, metric in enumerate(USAGE_METRICS)
        }


def _usage(counts: np.ndarray) -> tuple[float, float, float]:
    shares = counts[counts > 0] / counts.sum()
    entropy = abs(float(shares @ np.log2(shares)))
    return 100 * len(shares) / len(counts), entropy, 100 * (1 - entropy / math.log2(len(counts)))
