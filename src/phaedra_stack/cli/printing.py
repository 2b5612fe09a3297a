"""What the commands print. Under `accelerate launch`, only the first process does."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from phaedra_data.core.progress import is_first_process

if TYPE_CHECKING:
    from phaedra_stack.training.engine.loop import Summary


def say(text: str) -> None:
    if is_first_process():
        # Names come from files, and must not steer the terminal.
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in text))


def table(rows: Sequence[Sequence[str]], numbers: bool = True) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (
            cell.rjust(n) if numbers else cell.ljust(n)
            for cell, n in zip(rest, widths[1:], strict=True)
        )
        say("  ".join([first.ljust(widths[0]), *cells]).rstrip())


def number(value: float) -> str:
    if value != value:
        return "undefined"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def training_summary(summary: "Summary", out: Path, baseline: str = "the baseline") -> None:
    if summary.chosen:
        clocks, frames = summary.chosen
        say(
            f"The data are dated. Validation chose {', '.join(clocks) or 'no clock'} and a context "
            f"of {frames} frame{'s' * (frames > 1)}. --given none turns that off."
        )
    if summary.error is not None and summary.baseline is not None:
        say(
            f"The weights of step {summary.best_step:,} have an RMSE of {number(summary.error)} "
            f"deviations, against {number(summary.baseline)} for {baseline}."
        )
    say(
        f"Trained {summary.steps:,} steps in {summary.seconds / 60:.1f} minutes, "
        f"{summary.waiting:.1%} of it waiting for data. Wrote {out}"
    )
