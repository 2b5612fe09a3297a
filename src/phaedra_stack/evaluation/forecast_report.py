"""A self-contained page of a surrogate's pictures and scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phaedra_stack.evaluation.comparison import DAMPED, MODEL, OTHER, PERSISTENCE, SEASONAL
from phaedra_stack.evaluation.notes import notes_on
from phaedra_stack.evaluation.pages import render
from phaedra_stack.evaluation.pictures import (
    CAPTIONS,
    draw,
    error_colours,
    space_time,
    value_colours,
)
from phaedra_stack.evaluation.scores import ForecastScores

# A figure takes about a second to draw. The tables cover every variable.
CHARTED_CHANNELS, CHARTED_FORECASTS = 8, 100
_LABELS = {
    MODEL: "Model",
    OTHER: "Other model",
    PERSISTENCE: "Persistence",
    DAMPED: "Damped persistence",
    "tokenizer": "Tokenizer's own error",
    "climatology": "Climatology",
    SEASONAL: "Climatology by season and hour",
    "ensemble_mean": "Ensemble mean",
    "nearest": "Nearest known point",
    "cubic": "Cubic interpolation",
    "truth": "Truth",
    "error": "Error",
    "relative_crps": "CRPS (%)",
    "spread_to_error": "Spread / error",
    "crps": "CRPS",
}
_STYLES: dict[str, dict[str, Any]] = {
    MODEL: {"color": "C0", "linewidth": 2, "zorder": 3},
    OTHER: {"color": "C5", "linewidth": 2},
    PERSISTENCE: {"color": "C1", "linestyle": "--"},
    DAMPED: {"color": "C8", "linestyle": "--"},
    "nearest": {"color": "C1"},
    "cubic": {"color": "C2"},
    "tokenizer": {"color": "C2", "linestyle": ":"},
    "climatology": {"color": "C7", "linestyle": "-."},
    SEASONAL: {"color": "C4", "linestyle": "-."},
    "ensemble_mean": {"color": "C9"},
    "truth": {"color": "k"},
    "crps": {"color": "C3"},
}


def forecast_report(scores: ForecastScores, title: str) -> str:
    figures = {
        "chart": _overview(scores),
        "pictures": {
            name: picture_grid(steps, scores.pictured_inputs.get(name))
            for name, steps in scores.pictures.items()
        },
        "details": {name: _details(scores, name) for name in scores.channels[:CHARTED_CHANNELS]},
    }
    rank = scores.description.grid.rank
    caption = "" if rank == 1 and len(scores.steps) == 1 else CAPTIONS.get(rank, "")
    values = {"title": title, "scores": scores, "labels": _LABELS, "caption": caption}
    return render("forecast.html", **values, **figures, notes=notes_on(scores.summary))


def _overview(scores: ForecastScores) -> Figure:
    figure = Figure(figsize=(9.6, 3.8), layout="constrained")
    axes, curves = figure.subplots(), scores.by_method("vrmse")
    _by_step(axes, curves, "VRMSE")
    # Bars rise from zero, which a log scale lacks.
    if len(scores.steps) > 1 and any((curve > 0).any() for curve in curves.values()):
        axes.set_yscale("log", nonpositive="mask")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _by_step(axes: Any, curves: Mapping[str, np.ndarray], title: str) -> None:
    """A single step is drawn as bars."""
    for number, (method, curve) in enumerate(curves.items()):
        style, label = _STYLES.get(method, {"color": "C3"}), _LABELS[method]
        if len(curve) == 1:
            axes.bar(number, curve, color=style["color"], label=label)
            axes.set(xticks=[])
        else:
            axes.plot(np.arange(len(curve)) + 1, curve, label=label, **style)
            axes.set(xlabel="Steps ahead")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    axes.set_title(title, fontsize=11)
    axes.grid(alpha=0.3)


def _details(scores: ForecastScores, channel: str) -> Figure:
    curves = {
        "RMSE": scores.by_method("rmse", channel),
        "VRMSE": scores.by_method("vrmse", channel),
        "Drift of the mean": scores.by_method("mean_drift", channel),
        "Anomaly correlation": scores.by_method("anomaly_correlation", channel),
    }
    curves = {title: found for title, found in curves.items() if found}
    charts = [_each_forecast, _spectra, *([_crps, _spread, _ranks] if scores.members else [])]
    rows = -(-(len(curves) + len(charts)) // 3)
    figure = Figure(figsize=(9.6, 2.6 * rows + 0.5), layout="constrained")
    panels = (figure.add_subplot(rows, 3, number) for number in range(1, 3 * rows + 1))
    for title, found in curves.items():
        _by_step(next(panels), found, title)
    shared: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        shared |= dict(zip(labels, handles, strict=True))
    figure.legend(handles=[*shared.values()], loc="outside upper center", ncols=4, frameon=False)
    for chart in charts:
        chart(next(panels), scores, channel)
    return figure


def _each_forecast(axes: Any, scores: ForecastScores, channel: str) -> None:
    errors = scores.of_each_forecast(channel)["rmse"]
    if len(scores.steps) == 1:
        axes.plot(errors[:, 0], ".")
        axes.set(xlabel="Forecast" if scores.task == "forecast" else "Frame")
    else:
        # Spread over the ranking, so that the best and the worst are among those drawn.
        ranks = np.linspace(0, len(errors) - 1, min(len(errors), CHARTED_FORECASTS)).round()
        shown = errors[np.argsort(errors.mean(1))[ranks.astype(int)]]
        axes.plot(scores.steps, shown.T, color="C0", alpha=max(0.2, len(shown) ** -0.5))
        axes.set(xlabel="Steps ahead")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    axes.set_title(
        f"RMSE of each {'trajectory' if scores.task == 'forecast' else 'frame'}", fontsize=11
    )


def _spectra(axes: Any, scores: ForecastScores, channel: str) -> None:
    spectra = scores.by_method("spectra", channel)
    wavenumbers = np.arange(1, max(scores.description.grid.size) // 2 + 1)
    if not (spectra["truth"][-1, wavenumbers] > 0).any():
        axes.set_axis_off()
        return
    for name, style in (("truth", "k"), (MODEL, "C0"), ("error", "C3")):
        axes.loglog(wavenumbers, spectra[name][-1, wavenumbers], style, label=_LABELS[name])
        if len(scores.steps) > 1 and name != "truth":
            axes.loglog(wavenumbers, spectra[name][0, wavenumbers], f"{style}:")
    axes.set(xlabel="Wavenumber")
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    several = len(scores.steps) > 1
    axes.set_title("Spectra: last step, first dotted" if several else "Spectra", fontsize=11)
    axes.legend(fontsize=8, frameon=False)


def _crps(axes: Any, scores: ForecastScores, channel: str) -> None:
    crps, mae = (scores.by_method(name, channel)[MODEL] for name in ("crps", "mae"))
    _by_step(axes, {"crps": crps, MODEL: mae}, "CRPS, and the model's MAE")
    axes.legend(fontsize=8, frameon=False)


def _spread(axes: Any, scores: ForecastScores, channel: str) -> None:
    _by_step(axes, scores.by_method("spread_to_error", channel), "Spread / error")
    axes.axhline(1, color="k", linewidth=1)
    axes.set_ylim(bottom=0)


def _ranks(axes: Any, scores: ForecastScores, channel: str) -> None:
    shares = np.nan_to_num(scores.by_method("rank_histogram", channel)[MODEL]).mean(0)
    axes.bar(range(len(shares)), shares)
    axes.axhline(1 / len(shares), color="k", linewidth=1)
    axes.set(xlabel="Members below the truth")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title("Rank histogram, all steps", fontsize=11)


def picture_grid(
    steps: dict[int, tuple[np.ndarray, np.ndarray]], seen: np.ndarray | None = None
) -> Figure:
    """A column for each step, or one picture of a line's steps. Each row shares its colours."""
    truths, forecasts = np.array(list(steps.values())).swapaxes(0, 1)

    if lines := truths.ndim == 2:
        truths, forecasts = (space_time(list(fields))[None] for fields in (truths, forecasts))
    errors, scale = forecasts - truths, value_colours(truths)
    rows = {} if seen is None else {"Input": (np.reshape(seen, truths.shape), scale)}
    rows |= {"Truth": (truths, scale), "Model": (forecasts, scale)}
    rows["Error"] = errors, error_colours(errors)
    aspect = 0.8 if lines else np.clip(truths.shape[1] / truths.shape[2], 0.4, 1.5)
    if single := len(truths) == 1:
        figure = Figure(figsize=(9.6, 7.8 / len(rows) * aspect + 0.4), layout="constrained")
        panels = figure.subplots(1, len(rows), squeeze=False).T
    else:
        figure = Figure(figsize=(2.1 * len(truths) + 1.3, 6.2 * aspect + 0.3), layout="compressed")
        panels = figure.subplots(3, len(truths), squeeze=False)
        for axes, step in zip(panels[0], steps, strict=True):
            axes.set_title(f"Step {step}")
    for line, (label, (fields, colours)) in zip(panels, rows.items(), strict=True):
        images = [draw(a, f, lines, **colours) for a, f in zip(line, fields, strict=True)]
        line[0].set(**{"title" if single else "ylabel": label})
        if images[0]:
            figure.colorbar(images[0], ax=line, shrink=0.9)
    return figure
