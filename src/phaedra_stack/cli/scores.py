"""The tables of scores that `encode` and `evaluate` print."""

from collections.abc import Mapping

import xarray as xr

from phaedra_stack.cli.printing import number, say, table
from phaedra_stack.evaluation.notes import SHOWN_WINDOW, notes_on

_COLUMNS = {"nmae": "nMAE", "nrmse": "nRMSE", "max_error": "max"}
_COLUMNS |= {"local_variance_error": "local variance", "min_coherence": "coherence"}
_COLUMNS |= {"regridding_nrmse": "nRMSE of regridding"}
_BASELINES = {
    "other_model": "other model",
    **{name: name for name in ("persistence", "nearest", "cubic", "tokenizer", "climatology")},
    "seasonal_climatology": "by season and hour",
    "damped_persistence": "damped persistence",
    "ensemble_mean": "ensemble mean",
}


def reconstruction_scores(scores: xr.Dataset, title: str = "In %") -> None:
    if "model" in scores.dims:
        for name in scores.model.values:
            reconstruction_scores(scores.sel(model=name), str(name))
    elif scores.sizes["variable"]:
        columns = {label: scores[key] for key, label in _COLUMNS.items() if key in scores}
        rows = [
            [str(name), *(number(column.values[i]) for column in columns.values())]
            for i, name in enumerate(scores["variable"].values)
        ]
        means = ["mean", *(number(float(column.mean())) for column in columns.values())]
        table([[title, *columns], *rows, means])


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
    for name in scores["variable"].values if "csi" in scores else ():
        _event_scores(scores.sel(variable=name))
    say("\n".join(["", *notes_on(scores.attrs)]))


def _event_scores(scores: xr.Dataset) -> None:
    """Of one variable at each of its thresholds."""
    scores = scores.sel(window=SHOWN_WINDOW, method="ffill")
    for event in scores.event.values[scores.threshold.notnull()]:
        one = scores.sel(event=event)
        level = f"{one['variable'].item()} >= {one.threshold.item():g} {one.units.item()}".strip()
        _score_table(f"CSI of {level}", one, _of_each_method("csi"))
        _score_table(f"FSS in {one.window.item()} points", one, _of_each_method("fss"))


def _of_each_method(score: str) -> dict[str, str]:
    return {score: "model"} | {f"{method}_{score}": label for method, label in _BASELINES.items()}


def _score_table(
    title: str, scores: xr.Dataset, columns: Mapping[str, str], gap: bool = True
) -> None:
    shown = {label: scores[key].values.ravel() for key, label in columns.items() if key in scores}
    steps = [f"step {step}" for step in scores.step.values] if "step" in scores.dims else [""]
    rows = zip(steps, *(map(number, column) for column in shown.values()), strict=True)
    if gap:
        say("")
    table([[title, *shown], *rows])
