"""Whether a claim held: on one seed where the margin is wide, and on several where it is close."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from scripts.measuring import print_header, print_row
from scripts.paper.lab import Lab, Run

# A claim whose value lies within this share of its limit is repeated.
CLOSE = 0.15


class Score(NamedTuple):
    run: Run
    test: str = "ID"
    metric: str = "nmae"


class Claim(NamedTuple):
    """It holds where `ratio` of the scores is below `limit`."""

    text: str
    scores: Sequence[Score]
    limit: float = 1.0
    ratio: Callable[..., float] = lambda ours, theirs: ours / theirs

    def runs(self, seed: int) -> list[tuple[Run, str]]:
        return [(score.run._replace(seed=seed), score.test) for score in self.scores]

    def value(self, lab: Lab, seed: int) -> float:
        pairs = zip(self.runs(seed), self.scores, strict=True)
        return self.ratio(*(lab.scores(*run)[score.metric] for run, score in pairs))


def share(part: float, whole: float) -> float:
    """Where the whole is no gain, no claim about a share of it holds."""
    return part / whole if whole > 0 else inf


def verdict(values: Sequence[float], limit: float) -> str:
    held = sum(value < limit for value in values)
    if held in (0, len(values)):
        return "Held" if held else "Did not hold"
    return f"Unclear: held on {held} of {len(values)} seeds"


def print_verdicts(lab: Lab, claims: Sequence[Claim], most_seeds: int) -> None:
    seeds = [
        range(most_seeds if abs(claim.value(lab, 0) / claim.limit - 1) < CLOSE else 1)
        for claim in claims
    ]
    pairs = list(zip(claims, seeds, strict=True))
    lab.prepare(run for claim, own in pairs for seed in own for run in claim.runs(seed))
    print_header(["Claim", "Ratio on each seed", "Holds below", "Verdict"])
    for claim, own in pairs:
        values = [claim.value(lab, seed) for seed in own]
        listed = ", ".join(f"{value:.2f}" for value in values)
        print_row(claim.text, listed, claim.limit, verdict(values, claim.limit))
