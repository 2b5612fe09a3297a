"""The manual's plots, from the rows of the benchmarks' tables."""

from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure

Rows = list[list[str]]


def draw_plots(results: dict[str, list[Rows]], folder: Path) -> None:
    error_against_time(results["tradeoff"][0][1:]).savefig(folder / "tradeoff.png", dpi=100)
    loss_against_compute(results["networks"][2][1:]).savefig(folder / "gpt-scaling.png", dpi=100)


def error_against_time(rows: Rows) -> Figure:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    axes = figure.subplots()
    for method in dict.fromkeys(row[0] for row in rows):
        own = [(row[1], float(row[2]), float(row[-1])) for row in rows if row[0] == method]
        _, times, errors = zip(*own, strict=True)
        axes.plot(times, errors, ".-" if "Solver" in method else "D", label=method)
        for name, *place in own if "Courant 0.8" in method or "exported" in method else ():
            axes.annotate(name, place, (5, 4), textcoords="offset points", fontsize=7)
    axes.set(xscale="log", xlabel="Milliseconds a frame, for one run on one core")
    axes.set(ylabel="Relative L1 error in %, mean of frames 4 to 20", title="ns-gauss at 64x64")
    axes.set(ylim=(-1, 40))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3, which="both")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def loss_against_compute(rows: Rows) -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for weights, own in groupby(rows, lambda row: row[0]):
        seconds, bits = zip(*((float(row[2]), float(row[3])) for row in own), strict=True)
        axes.plot(seconds, bits, "o-", label=f"{weights} weights")
    axes.set(xlabel="CPU seconds of training", ylabel="Bits a token on unseen runs")
    axes.set(title="The GPT on ns-gauss at 32x32")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure
