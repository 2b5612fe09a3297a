"""A self-contained page of a forecast's pictures and scores."""

import base64
import io

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from phaedra_stack.evaluation.forecasts import ForecastScores

_LABELS = {
    "forecast": "Forecast",
    "persistence": "Persistence",
    "tokenizer": "Tokenizer's own error",
}


def forecast_report(scores: ForecastScores, title: str) -> str:
    """Names appear only in the page's text, where they are escaped, and never in a figure."""
    pages = jinja2.Environment(loader=jinja2.PackageLoader("phaedra_stack"), autoescape=True)
    return pages.get_template("forecast.html").render(
        title=title,
        scores=scores,
        labels=_LABELS,
        curves=scores.curves(),
        chart=_as_data_url(_chart(scores)),
        pictures={
            name: _as_data_url(picture_grid(steps, scores.x_first))
            for name, steps in scores.pictures.items()
        },
    )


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
        [[f.T[::-1] if x_first else f for f in pair] for pair in steps.values()]
    ).swapaxes(0, 1)
    errors = forecasts - truths
    known = np.nan_to_num(truths, nan=float(np.nanmean(truths)) if np.isfinite(truths).any() else 0)
    reach = np.quantile(np.nan_to_num(abs(errors)), 0.999) or 1
    scale = {"vmin": known.min(), "vmax": known.max(), "cmap": "viridis"}
    rows = {"Truth": (truths, scale), "Forecast": (forecasts, scale)}
    rows["Error"] = errors, {"vmin": -reach, "vmax": reach, "cmap": "RdBu_r"}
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


def _as_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
