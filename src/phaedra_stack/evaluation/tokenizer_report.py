"""A self-contained page that compares reconstructions: scores, pictures, spectra and tokens."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from phaedra_data.metrics import energy_spectrum
from phaedra_stack.evaluation.pages import error_colours, render, upright, value_colours
from phaedra_stack.evaluation.reconstructions import Example, ReconstructionScores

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
    examples = {name: [own.examples[name] for own in results.values()] for name in first.examples}
    return render(
        "tokenizers.html",
        title=title,
        metrics=METRICS,
        results={name: own.to_json() for name, own in results.items()},
        channels=list(first.sums),
        examples=[
            (name, own[0].units, _fields(own), _tokens(own), _spectra(own))
            for name, own in examples.items()
        ],
        usage=_usage(list(results.values())),
    )


def _panels(rows: int, field: np.ndarray) -> tuple[Figure, np.ndarray]:
    aspect = np.clip(field.shape[0] / field.shape[1], 0.45, 1.3)
    figure = Figure(figsize=(9.6, (2.6 * aspect + 0.35) * rows), layout="constrained")
    panels = figure.subplots(rows, 3, squeeze=False)
    for axes in panels.flat:
        axes.set(xticks=[], yticks=[])
    return figure, panels


def _fields(examples: Sequence[Example]) -> Figure:
    """A row for each reconstruction. All share their colours, and so do the errors."""
    truth = upright(examples[0].truth, examples[0].x_first)
    restored = np.array([upright(own.restored, own.x_first) for own in examples])
    figure, panels = _panels(len(examples), truth)
    values, errors = value_colours(truth), error_colours(restored - truth)
    for number, (line, field) in enumerate(zip(panels, restored, strict=True), 1):
        line[0].imshow(truth, **values)
        figure.colorbar(line[1].imshow(field, **values), shrink=0.85)
        figure.colorbar(line[2].imshow(field - truth, **errors), shrink=0.85)
        for axes, title in zip(line, ("Field", f"Reconstruction {number}", "Error"), strict=True):
            axes.set_title(title, fontsize=11)
    return figure


def _tokens(examples: Sequence[Example]) -> Figure | None:
    numbered = [(number, own) for number, own in enumerate(examples, 1) if own.ids]
    if not numbered:
        return None
    figure, panels = _panels(len(numbered), upright(examples[0].truth, examples[0].x_first))
    for line, (number, own) in zip(panels, numbered, strict=True):
        maps = {f"{number}: {name}": own.ids[name] for name in list(own.ids)[-SHOWN_STREAMS:]}
        if own.shapes_only is not None:
            maps[f"{number}: decoded without the amplitudes"] = own.shapes_only
        for axes, (title, values) in zip(line, maps.items(), strict=False):
            image = axes.imshow(upright(values, own.x_first), cmap="magma", interpolation="nearest")
            figure.colorbar(image, shrink=0.85)
            axes.set_title(title, fontsize=11)
        for axes in line[len(maps) :]:
            axes.set_axis_off()
    return figure


def _spectra(examples: Sequence[Example]) -> Figure | None:
    truth = examples[0].truth
    if np.isnan(truth).any() or not np.ptp(truth) or max(truth.shape) < 4:
        return None
    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    axes, wavenumbers = figure.subplots(), np.arange(1, max(truth.shape) // 2 + 1)
    axes.loglog(wavenumbers, energy_spectrum(truth)[wavenumbers], "k", linewidth=3, label="Field")
    for number, own in enumerate(examples, 1):
        style = {"color": f"C{number - 1}"}
        restored, error = (
            energy_spectrum(f)[wavenumbers] for f in (own.restored, own.restored - truth)
        )
        axes.loglog(wavenumbers, restored, label=f"Reconstruction {number}", **style)
        axes.loglog(wavenumbers, error, ":", label=f"Error {number}", **style)
    axes.set(xlabel="Wavenumber", ylabel="Energy")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _usage(results: Sequence[ReconstructionScores]) -> Figure | None:
    figure = Figure(figsize=(9.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for number, own in enumerate(results, 1):
        shown = list(own.total_usage().counts.items())[-SHOWN_STREAMS:]
        for (name, counts), style in zip(shown[::-1], ("-", "--"), strict=False):
            shares = np.sort(counts[counts > 0])[::-1] / counts.sum()
            label, ranks = f"{number}: {name}", np.arange(len(shares)) + 1
            axes.loglog(ranks, shares, style, color=f"C{number - 1}", label=label)
    if not axes.lines:
        return None
    axes.set(xlabel="Ids, the most used first", ylabel="Share of the tokens")
    figure.legend(loc="outside right center", frameon=False)
    return figure
