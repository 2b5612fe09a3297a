"""A surrogate's card, and its upload."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from phaedra_stack.stores.provenance import title_of
from phaedra_stack.surrogate.saved import TrainedModel
from phaedra_tokenizer.sharing import hub

_DOES = {"map": "predicts some fields from others", "fill": "fills the holes in fields"}
_FORECAST_CALL = "forecast = forecaster.forecast(forecaster.example_input(), steps=1)"
_PREDICT_CALL = "prediction = forecaster.predict(forecaster.example_input())"
_FORECAST_SNIPPET = f"""
from phaedra_stack import Forecaster

forecaster = Forecaster.from_pretrained("REPO")
# Any xarray dataset or file with the variables below will do in place of the example.
{_FORECAST_CALL}
"""


def push_surrogate(
    forecaster: TrainedModel, repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    rank, forecasts = forecaster.description.grid.rank, forecaster.task == "forecast"
    does = f"forecasts {rank}-D fields from {forecaster.context} frame(s)"
    lines = [f"A surrogate that {does if forecasts else _DOES[forecaster.task]}. It knows:\n"]
    for source in forecaster.sources:
        step, needs = source.description.time_step, [*source.given_names, *source.parameters]
        about = (
            f"{title_of(source.description)}: {source.description.grid}, time step {step or 1:g}"
        )
        lines.append(f"- {hub.as_text(about + ', given ' * bool(needs) + ', '.join(needs))}")
        lines += [f"  - **{weakness}**"] if (weakness := forecaster.weakness(source)) else []
    summary = "\n".join([*lines, "\nScores are against the decoded validation tokens."])
    snippet = _FORECAST_SNIPPET.replace('"REPO"', hub.place_in_snippet(options))
    snippet = snippet if forecasts else snippet.replace(_FORECAST_CALL, _PREDICT_CALL)
    provenance = forecaster.provenance
    text = hub.card(repo_id, summary, snippet, provenance, provenance.licence(license, "mit"))
    with TemporaryDirectory() as folder:
        forecaster.save_pretrained(folder)
        files = sorted(file for file in Path(folder).rglob("*") if file.is_file())
        return hub.upload(Path(folder), files, text, repo_id, **options)
