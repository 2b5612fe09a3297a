"""Draws each method's score against the step, on a scale that suits the methods that compete."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from phaedra_stack.evaluation.comparison import (
    CLIMATOLOGY,
    DAMPED,
    MODEL,
    OTHER,
    PERSISTENCE,
    SEASONAL,
)

LABELS = {
    MODEL: "Model",
    OTHER: "Other model",
    PERSISTENCE: "Persistence",
    DAMPED: "Damped persistence",
    "tokenizer": "Tokenizer's own error",
    CLIMATOLOGY: "Climatology",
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
    CLIMATOLOGY: {"color": "C7", "linestyle": "-."},
    SEASONAL: {"color": "C4", "linestyle": "-."},
    "ensemble_mean": {"color": "C9"},
    "truth": {"color": "k"},
    "crps": {"color": "C3"},
}
_MODELS = (MODEL, OTHER, "ensemble_mean")
# A baseline may widen the scale by this share of what the models and their best rival need.
_WIDENING = 0.5
# Errors that span more than this factor get a log scale.
_LOG_SPAN = 10


def by_step(axes: Any, curves: Mapping[str, np.ndarray], title: str) -> None:
    """A single step is drawn as bars."""
    for number, (method, curve) in enumerate(curves.items()):
        style, label = _STYLES.get(method, {"color": "C3"}), LABELS[method]
        if len(curve) == 1:
            axes.bar(number, curve, color=style["color"], label=label)
            axes.set(xticks=[])
        else:
            axes.plot(np.arange(len(curve)) + 1, curve, label=label, **style)
            axes.set(xlabel="Steps ahead")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    axes.set_title(title, fontsize=11, parse_math=False)
    axes.grid(alpha=0.3)


def errors_by_step(axes: Any, curves: Mapping[str, np.ndarray], title: str) -> None:
    """A curve that lies wholly off the scale is given by its mean, at that edge."""
    by_step(axes, curves, title)
    known = {m: curve[curve > 0] for m, curve in curves.items() if np.isfinite(curve).all()}
    known = {method: curve for method, curve in known.items() if len(curve)}
    if not known.keys() & _MODELS:
        return
    bars = len(curves[MODEL]) == 1
    low, high, logarithmic = error_scale(known, bars)
    if logarithmic:
        axes.set_yscale("log", nonpositive="mask")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
        axes.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.set_ylim(low, high)
    above = [method for method, curve in known.items() if curve.min() > high]
    below = [method for method, curve in known.items() if curve.max() < low]
    for methods, arrow, height, edge in ((above, "↑", 0.98, "top"), (below, "↓", 0.02, "bottom")):
        lines = "\n".join(f"{arrow} {LABELS[m]}: {known[m].mean():.3g}" for m in methods)
        across, side = (0.02, "left") if methods is above else (0.98, "right")
        box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
        axes.text(
            across, height, lines, transform=axes.transAxes, size=8, ha=side, va=edge, bbox=box
        )


def error_scale(curves: Mapping[str, np.ndarray], from_zero: bool) -> tuple[float, float, bool]:
    """The ends of a scale for positive errors, and whether it is logarithmic.

    It holds the models and their best rival whole, and the other curves as far as they are near.
    """
    rivals = [curve for method, curve in curves.items() if method not in (*_MODELS, "tokenizer")]
    models = [curve for method, curve in curves.items() if method in _MODELS]
    needed = np.concatenate([*models, *sorted(rivals, key=np.mean)[:1]])
    every = np.concatenate(list(curves.values()))
    if logarithmic := bool(not from_zero and needed.max() > _LOG_SPAN * needed.min()):
        needed, every = np.log(needed), np.log(every)
    low, high = 0 if from_zero else needed.min(), needed.max()
    reach = _WIDENING * max(high - low, 0 if logarithmic else 0.2 * high)
    near = every[(every >= low - reach) & (every <= high + reach)]
    low, high = min(low, near.min()), near.max()
    margin = 0.06 * max(high - low, reach)
    if logarithmic:
        return np.exp(low - margin), np.exp(high + margin), True
    return max(0, low - margin), high + margin, False
