"""The experiments' figures. Each is saved in the output folder, and its Markdown is printed."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from phaedra_stack.runtime import on_main
from scripts.paper.published import LABELS, METRICS, SUMMARY

Scores = dict[str, Any]


def _save(figure: Figure, file: Path, description: str) -> None:
    on_main(lambda: figure.savefig(file, dpi=90))
    print(f"\n![{description}]({file.name})")


def comparison(out: Path, scores: dict[str, Scores]) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    labels = [f"{LABELS[name]}, {own['bits_per_value']:.2f} bits" for name, own in scores.items()]
    axes.barh(labels, [own["nmae"] for own in scores.values()], label="Measured")
    known = {row: SUMMARY[name][0][0] for row, name in enumerate(scores) if name in SUMMARY}
    axes.plot(known.values(), known.keys(), "ko", label="Paper")
    axes.set(xlabel="nMAE in distribution (%)", ylim=(len(scores) - 0.5, -0.5))
    axes.legend(frameon=False)
    _save(figure, out / "comparison.png", "Each tokenizer's error, beside the paper's")


def scaling(out: Path, curves: dict[int, dict[int, Scores]]) -> None:
    """`curves` go by the field's side, and then by the sites in the token grid."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    for key, axes in zip(("nmae", "nrmse", "min_coherence"), figure.subplots(1, 3), strict=True):
        for side, curve in curves.items():
            values = [scores[key] for scores in curve.values()]
            axes.semilogx(list(curve), values, "o-", label=f"{side}x{side} fields")
        axes.set(xlabel="Sites in the token grid", ylabel=f"{METRICS[key]} (%)")
    figure.axes[0].legend(frameon=False)
    _save(figure, out / "scaling.png", "Error and coherence against the token count")


def amplitudes(out: Path, errors: dict[int, float], fsq: float) -> None:
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    axes.semilogx(list(errors), list(errors.values()), "o-", label="Phaedra")
    axes.axhline(fsq, color="k", linestyle="--", label="FSQ")
    axes.set_xticks(list(errors), map(str, errors))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel="Amplitude levels", ylabel="nMAE (%)", ylim=0)
    axes.legend(frameon=False)
    _save(figure, out / "amplitudes.png", "Error against the number of amplitude levels")


def forecasts(out: Path, curves: dict[str, Scores]) -> None:
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for label, own in curves.items():
        steps = range(1, len(own["forecast"]) + 1)
        [line] = axes.semilogy(steps, own["forecast"], "o-", label=label)
        axes.plot(steps, own["tokenizer"], ":", color=line.get_color())
    axes.plot([], "k:", label="The tokenizer's own error")
    axes.set(xlabel="Steps", ylabel="Relative L1 (%)")
    figure.legend(frameon=False, loc="outside upper center", ncols=3, fontsize="small")
    _save(figure, out / "forecasts.png", "The surrogate's error on each tokenizer's tokens")
