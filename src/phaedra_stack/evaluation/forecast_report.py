"""A self-contained page of a surrogate's pictures and scores."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from phaedra_data import Description
from phaedra_data.core.months import DAY, months_in
from phaedra_stack.evaluation.comparison import MODEL
from phaedra_stack.evaluation.curves import LABELS, by_step, errors_by_step
from phaedra_stack.evaluation.forecast_pictures import animation, picture_grid
from phaedra_stack.evaluation.notes import notes_on
from phaedra_stack.evaluation.pages import WIDTH, render
from phaedra_stack.evaluation.pictures import CAPTIONS
from phaedra_stack.evaluation.samples import spread_steps, time_label
from phaedra_stack.evaluation.scores import ForecastScores
from phaedra_stack.evaluation.views import as_label
from phaedra_stack.training_data.climatology import is_dated

# These bound the page's size. A figure takes about a second to draw.
CHARTED_CHANNELS, CHARTED_FORECASTS = 8, 100
TABULATED_CHANNELS, TABULATED_STEPS = 100, 40


def forecast_report(scores: ForecastScores, title: str) -> str:
    rank = scores.description.grid.rank
    return render(
        "forecast.html",
        title=title,
        scores=scores,
        labels=LABELS,
        notes=notes_on(scores.summary),
        steps=spread_steps(scores.steps, TABULATED_STEPS),
        channels=scores.channels[:TABULATED_CHANNELS],
        step_length=_step_length(scores.scored) if scores.task == "forecast" else "",
        first_time=time_label(scores.scored, *scores.starts[0]),
        caption="" if rank == 1 and len(scores.steps) == 1 else CAPTIONS.get(rank, ""),
        chart=_overview(scores),
        pictures={n: (picture_grid(one), animation(one)) for n, one in scores.pictures.items()},
        details={name: _details(scores, name) for name in scores.channels[:CHARTED_CHANNELS]},
    )


def _step_length(description: Description) -> str:
    """In words, for dated data."""
    if not (is_dated(description) and (step := description.time_step)):
        return ""
    counts = {"year": months_in(step) / 12, "month": months_in(step), "day": step / DAY}
    counts |= {"hour": step / 3600, "minute": step / 60}
    unit, count = next(((u, n) for u, n in counts.items() if n >= 1), ("second", step))
    return f"{count:.3g} {unit}{'s' * (count != 1)}"


def _overview(scores: ForecastScores) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.8), layout="constrained")
    errors_by_step(figure.subplots(), scores.by_method("vrmse"), "VRMSE")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _details(scores: ForecastScores, channel: str) -> Figure:
    units = scores.units(channel)
    errors = {as_label("RMSE", units)["text"]: "rmse", "VRMSE": "vrmse"}
    others = {as_label("Drift of the mean", units)["text"]: "mean_drift"}
    others["Anomaly correlation"] = "anomaly_correlation"
    curves = {title: scores.by_method(score, channel) for title, score in (errors | others).items()}
    curves |= {as_label(title)["text"]: found for title, found in scores.events(channel).items()}
    curves = {title: found for title, found in curves.items() if found}
    charts = [_each_forecast, _spectra, *([_crps, _spread, _ranks] if scores.members else [])]
    rows = -(-(len(curves) + len(charts)) // 3)
    figure = Figure(figsize=(WIDTH, 2.6 * rows + 0.5), layout="constrained")
    panels = (figure.add_subplot(rows, 3, number) for number in range(1, 3 * rows + 1))
    for title, found in curves.items():
        (errors_by_step if title in errors else by_step)(next(panels), found, title)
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
        axes.loglog(wavenumbers, spectra[name][-1, wavenumbers], style, label=LABELS[name])
        if len(scores.steps) > 1 and name != "truth":
            axes.loglog(wavenumbers, spectra[name][0, wavenumbers], f"{style}:")
    axes.set(xlabel="Wavenumber")
    axes.tick_params(which="minor", labelbottom=False, labelleft=False)
    several = len(scores.steps) > 1
    axes.set_title("Spectra: last step, first dotted" if several else "Spectra", fontsize=11)
    axes.legend(fontsize=8, frameon=False)


def _crps(axes: Any, scores: ForecastScores, channel: str) -> None:
    crps, mae = (scores.by_method(name, channel)[MODEL] for name in ("crps", "mae"))
    by_step(axes, {"crps": crps, MODEL: mae}, "CRPS, and the model's MAE")
    axes.legend(fontsize=8, frameon=False)


def _spread(axes: Any, scores: ForecastScores, channel: str) -> None:
    by_step(axes, scores.by_method("spread_to_error", channel), "Spread / error")
    axes.axhline(1, color="k", linewidth=1)
    axes.set_ylim(bottom=0)


def _ranks(axes: Any, scores: ForecastScores, channel: str) -> None:
    shares = np.nan_to_num(scores.by_method("rank_histogram", channel)[MODEL]).mean(0)
    axes.bar(range(len(shares)), shares)
    axes.axhline(1 / len(shares), color="k", linewidth=1)
    axes.set(xlabel="Members below the truth")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title("Rank histogram, all steps", fontsize=11)
