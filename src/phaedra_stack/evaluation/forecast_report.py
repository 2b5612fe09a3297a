"""A self-contained page of a forecast's pictures and scores."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from phaedra_stack.evaluation.forecasts import ForecastScores
from phaedra_stack.evaluation.pages import error_colours, render, upright, value_colours

_LABELS = {
    "forecast": "Forecast",
    "persistence": "Persistence",
    "tokenizer": "Tokenizer's own error",
    "climatology": "Climatology",
    "relative_crps": "CRPS (%)",
    "spread_to_error": "Spread / error",
}


def forecast_report(scores: ForecastScores, title: str) -> str:
    pictures = {name: picture_grid(own, scores.x_first) for name, own in scores.pictures.items()}
    figures = {"chart": _chart(scores), "pictures": pictures}
    return render("forecast.html", title=title, scores=scores, labels=_LABELS, **figures)


def _chart(scores: ForecastScores) -> Figure:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for (method, curve), style in zip(scores.curves().items(), ("o-", "--", ":"), strict=True):
        axes.plot(
            range(1, len(curve) + 1),
            np.array(curve, float),
            style,
            label=_LABELS[method],
            markersize=4,
        )
    axes.set(xlabel="Steps ahead", ylabel="Relative L1 error (%)", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def picture_grid(steps: dict[int, tuple[np.ndarray, np.ndarray]], x_first: bool) -> Figure:
    """A column for each step. Truth and forecast share their colours, and so do the errors."""
    truths, forecasts = np.array(
        [[upright(f, x_first) for f in pair] for pair in steps.values()]
    ).swapaxes(0, 1)
    errors = forecasts - truths
    scale = value_colours(truths)
    rows = {"Truth": (truths, scale), "Forecast": (forecasts, scale)}
    rows["Error"] = errors, error_colours(errors)
    aspect = np.clip(truths.shape[1] / truths.shape[2], 0.4, 1.5)
    figure = Figure(figsize=(2.1 * len(steps) + 1, 6.2 * aspect + 0.3), layout="constrained")
    for line, (label, (fields, colours)) in zip(
        figure.subplots(3, len(steps), squeeze=False), rows.items(), strict=True
    ):
        for axes, step, values in zip(line, steps, fields, strict=True):
            image = axes.imshow(values, **colours)
            axes.set(xticks=[], yticks=[], title=f"Step {step}" if label == "Truth" else "")
        line[0].set_ylabel(label)
        figure.colorbar(image, ax=line, shrink=0.9)
    return figure
