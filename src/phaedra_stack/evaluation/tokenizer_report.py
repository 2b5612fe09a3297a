"""A self-contained page that compares reconstructions: scores, pictures, spectra and tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from phaedra_data.core.grid import Grid
from phaedra_data.metrics import energy_spectrum
from phaedra_stack.evaluation.pages import render
from phaedra_stack.evaluation.pictures import (
    CAPTIONS,
    draw,
    error_colours,
    space_time,
    value_colours,
)
from phaedra_stack.evaluation.reconstructions import Example, ReconstructionScores
from phaedra_stack.evaluation.views import View

METRICS = {
    "nmae": "nMAE",
    "nrmse": "nRMSE",
    "max_error": "Max error",
    "relative_l1": "Relative L1",
    "relative_l2": "Relative L2",
    "local_variance_error": "Local variance error",
    "min_coherence": "Min coherence",
    "log_spectral_fidelity": "Log spectral fidelity",
    "max_spectral_difference": "Max spectral difference",
}
# Of a tokenizer with more streams, the finest are shown.
SHOWN_STREAMS = 2


def tokenizer_report(results: Mapping[str, ReconstructionScores], title: str) -> str:
    """The figures number the `results`, which are by name and of the same data."""
    first = next(iter(results.values()))
    compared = {name: [one.examples[name] for one in results.values()] for name in first.examples}
    return render(
        "tokenizers.html",
        title=title,
        metrics=METRICS,
        results={name: scores.to_json() for name, scores in results.items()},
        channels=list(first.sums),
        captions=CAPTIONS,
        examples=[
            (name, examples[0], _fields(examples), _tokens(examples), _spectra(examples))
            for name, examples in compared.items()
        ],
        usage=_usage(list(results.values())),
    )


def _picture(fields: Sequence[np.ndarray], grid: Grid) -> np.ndarray:
    shown = list(map(View(grid).flattened, fields))
    return space_time(shown) if grid.rank == 1 else shown[0]


def _panels(rows: int, example: Example) -> tuple[Figure, np.ndarray]:
    height, width = _picture(example.truth, example.grid).shape
    aspect = 0.8 if example.grid.rank == 1 else np.clip(height / width, 0.45, 1.3)
    figure = Figure(figsize=(9.6, (2.6 * aspect + 0.35) * rows), layout="constrained")
    return figure, figure.subplots(rows, 3, squeeze=False)


def _panel(axes: Any, title: str, picture: np.ndarray, grid: Grid, **colours: Any) -> None:
    if image := draw(axes, picture, grid.rank == 1, **colours):
        axes.figure.colorbar(image, shrink=0.85)
    axes.set_title(title, fontsize=11)


def _fields(examples: Sequence[Example]) -> Figure:
    """A row for each reconstruction. All share their colours, and so do the errors."""
    grid = examples[0].grid
    truth = _picture(examples[0].truth, grid)
    restored = np.array([_picture(example.restored, grid) for example in examples])
    figure, panels = _panels(len(examples), examples[0])
    values, errors = value_colours(truth), error_colours(restored - truth)
    for number, (line, field) in enumerate(zip(panels, restored, strict=True), 1):
        _panel(line[0], "Field", truth, grid, **values)
        _panel(line[1], f"Reconstruction {number}", field, grid, **values)
        _panel(line[2], "Error", field - truth, grid, **errors)
    return figure


def _tokens(examples: Sequence[Example]) -> Figure | None:
    numbered = [(number, example) for number, example in enumerate(examples, 1) if example.ids[0]]
    if not numbered:
        return None
    figure, panels = _panels(len(numbered), examples[0])
    for line, (number, example) in zip(panels, numbered, strict=True):
        streams = list(example.ids[0])[-SHOWN_STREAMS:]
        maps = {f"{number}: {name}": [ids[name] for ids in example.ids] for name in streams}
        if example.shapes_only:
            maps[f"{number}: decoded without the amplitudes"] = example.shapes_only
        for axes, (title, fields) in zip(line, maps.items(), strict=False):
            picture = _picture(fields, example.grid)
            _panel(axes, title, picture, example.grid, cmap="magma", interpolation="nearest")
        for axes in line[len(maps) :]:
            axes.set_axis_off()
    return figure


def _spectra(examples: Sequence[Example]) -> Figure | None:
    middle = len(examples[0].truth) // 2
    truth = examples[0].truth[middle]
    if np.isnan(truth).any() or not np.ptp(truth) or max(truth.shape) < 4:
        return None
    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    axes, wavenumbers = figure.subplots(), np.arange(1, max(truth.shape) // 2 + 1)
    axes.loglog(wavenumbers, energy_spectrum(truth)[wavenumbers], "k", linewidth=3, label="Field")
    for number, example in enumerate(examples, 1):
        style, field = {"color": f"C{number - 1}"}, example.restored[middle]
        restored, error = (energy_spectrum(f)[wavenumbers] for f in (field, field - truth))
        axes.loglog(wavenumbers, restored, label=f"Reconstruction {number}", **style)
        axes.loglog(wavenumbers, error, ":", label=f"Error {number}", **style)
    axes.set(xlabel="Wavenumber", ylabel="Energy")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _usage(results: Sequence[ReconstructionScores]) -> Figure | None:
    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for number, scores in enumerate(results, 1):
        shown = list(scores.total_usage().counts.items())[-SHOWN_STREAMS:]
        for (name, counts), style in zip(shown[::-1], ("-", "--"), strict=False):
            shares = np.sort(counts[counts > 0])[::-1] / counts.sum()
            label, ranks = f"{number}: {name}", np.arange(len(shares)) + 1
            axes.loglog(ranks, shares, style, color=f"C{number - 1}", label=label)
    if not axes.lines:
        return None
    axes.set(xlabel="Ids, the most used first", ylabel="Share of the tokens")
    figure.legend(loc="outside right center", frameon=False)
    return figure
