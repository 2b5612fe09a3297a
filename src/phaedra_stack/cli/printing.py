"""What the commands print. Under `accelerate launch`, only the first process does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from phaedra_data import Description, Source, split_source
from phaedra_data.core.names import listing
from phaedra_data.core.progress import is_first_process
from phaedra_data.core.times import is_calendar
from phaedra_stack.cli.spelling import with_flags

if TYPE_CHECKING:
    from phaedra_stack.training.loop import Summary

_COLUMNS = {"nmae": "nMAE", "nrmse": "nRMSE", "max_error": "max"}
_COLUMNS |= {"local_variance_error": "local variance", "min_coherence": "coherence"}
_BASELINES = {
    "other_model": "other model",
    **{name: name for name in ("persistence", "nearest", "cubic", "tokenizer", "climatology")},
    "seasonal_climatology": "by season and hour",
    "ensemble_mean": "ensemble mean",
}


def say(text: str) -> None:
    if is_first_process():
        # Names come from files, and must not steer the terminal.
        print("".join(c if c.isprintable() or c == "\n" else "?" for c in text))


def _table(rows: Sequence[Sequence[str]], numbers: bool = True) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (
            cell.rjust(n) if numbers else cell.ljust(n)
            for cell, n in zip(rest, widths[1:], strict=True)
        )
        say("  ".join([first.ljust(widths[0]), *cells]).rstrip())


def _number(value: float) -> str:
    if value != value:
        return "undefined"
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def reconstruction_scores(scores: xr.Dataset, title: str = "In %") -> None:
    if "model" in scores.dims:
        for name in scores.model.values:
            reconstruction_scores(scores.sel(model=name), str(name))
    elif scores.sizes["variable"]:
        columns = {label: scores[key] for key, label in _COLUMNS.items() if key in scores}
        rows = [
            [str(name), *(_number(column.values[i]) for column in columns.values())]
            for i, name in enumerate(scores["variable"].values)
        ]
        means = ["mean", *(_number(float(column.mean())) for column in columns.values())]
        _table([[title, *columns], *rows, means])


def surrogate_scores(scores: xr.Dataset) -> None:
    """VRMSE comes first, since a large mean does not flatter it."""
    overall = scores.mean("variable")
    _score_table("VRMSE", overall, _of_each_method("vrmse"), gap=False)
    if "step" not in scores.dims:
        _score_table("Relative L2, %", overall, _of_each_method("relative_l2"))
    of_ensemble = {"relative_crps": "CRPS", "spread_to_error": "spread/error"}
    _score_table("Relative L1, %", overall, _of_each_method("relative_l1") | of_ensemble)
    if scores.area_weighted or "anomaly_correlation" in scores:
        title = "Area-weighted RMSE" if scores.area_weighted else "RMSE"
        columns = _of_each_method("rmse") | {"crps": "CRPS", "anomaly_correlation": "ACC"}
        for name, units in zip(scores["variable"].values, scores.units.values, strict=True):
            in_units = f", {units}" if units else ""
            _score_table(f"{title} of {name}{in_units}", scores.sel(variable=name), columns)


def _of_each_method(score: str) -> dict[str, str]:
    return {score: "model"} | {f"{method}_{score}": label for method, label in _BASELINES.items()}


def _score_table(
    title: str, scores: xr.Dataset, columns: Mapping[str, str], gap: bool = True
) -> None:
    shown = {label: scores[key].values.ravel() for key, label in columns.items() if key in scores}
    steps = [f"step {step}" for step in scores.step.values] if "step" in scores.dims else [""]
    rows = zip(steps, *(map(_number, column) for column in shown.values()), strict=True)
    if gap:
        say("")
    _table([[title, *shown], *rows])


def training_summary(summary: "Summary", out: Path, baseline: str = "the baseline") -> None:
    if summary.error is not None and summary.baseline is not None:
        say(
            f"The weights of step {summary.best_step:,} have an RMSE of {_number(summary.error)} "
            f"deviations, against {_number(summary.baseline)} for {baseline}."
        )
    say(
        f"Trained {summary.steps:,} steps in {summary.seconds / 60:.1f} minutes, "
        f"{summary.waiting:.1%} of it waiting for data. Wrote {out}"
    )


def source(opened: Source) -> None:
    description = opened.description
    wrapping = [axis.name for axis in description.grid.axes if axis.periodic]
    samples = " x ".join(f"{dim} ({size})" for dim, size in description.samples.items())
    frames = {
        name: sum(s.stop - s.start for s in spans)
        for name, spans in split_source(description).items()
    }
    splits = ", ".join(f"{name} {count}" for name, count in frames.items())
    non_negative = [channel.name for channel in description.channels if channel.non_negative]
    parameters = [
        f"{name} ({min(v):g} to {max(v):g})" for name, v in description.parameters.items()
    ]
    rows = [
        ["Files", listing(dict.fromkeys(description.origins), 4), "--join"],
        ["Layout", opened.layout or "general", ""],
        ["Grid", str(description.grid), "--dims, --select, --rank"],
        ["Periodic", listing(wrapping) or "no", "--periodic"],
        [
            "Trajectories",
            f"{len(description.lengths)}" + (f": {samples}" if samples else ""),
            "--dims, --select",
        ],
        ["Time", _time(description), "--dims, --stride"],
        [
            "Frames",
            splits + (" (the dataset's own split)" if description.has_own_split else ""),
            "encode --split",
        ],
        ["Mask", listing([mask.name for mask in description.masks], 3) or "none", "--mask"],
        ["Parameters", listing(parameters) or "none", "--parameters"],
        ["Non-negative", listing(non_negative, 6) or "none", "--non-negative"],
    ]
    _table([["", "Understood as", "Change with"], *rows], numbers=False)
    say(f"\nChannels: {len(description.channels)} (change with --variables, --select, --rename)")
    _table([_variable(description, name) for name in description.variables], numbers=False)
    if opened.skipped:
        say("\nSkipped:")
    for name, why in opened.skipped.items():
        say(f"  {name}: {with_flags(why)}")
    for note in opened.notes:
        say(f"\n{with_flags(note)}")


def _time(description: Description) -> str:
    if description.time_dim is None:
        return "none (steady)"
    lengths, step, coordinate = (
        Counter(description.lengths),
        description.time_step,
        description.time_coordinate,
    )
    text = (
        f"{description.time_dim}: "
        + " to ".join(map(str, sorted({min(lengths), max(lengths)})))
        + " frames"
    )
    if step is None or coordinate is None:
        return f"{text}, step unknown"
    dated = is_calendar(coordinate.values) or coordinate.dtype.kind == "m"
    return f"{text}, step {timedelta(seconds=step) if dated else f'{step:g}'}"


def _variable(description: Description, name: str) -> list[str]:
    variable, parts = (
        description.variables[name],
        [c for c in description.channels if c.variable == name],
    )
    names = [channel.name for channel in parts]
    kind = "mask" if not parts else "static" if description.is_static(parts[0]) else ""
    channels = "" if names == [name] else listing(names, 5)
    return [
        f"  {name}",
        f"({', '.join(variable.dims)})",
        str(variable.attrs.get("units", "")),
        kind,
        channels,
    ]
