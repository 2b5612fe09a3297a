"""A surrogate's card, and its upload."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_tokenizer import Provenance, hub

_FORECAST_SNIPPET = """
from phaedra_stack import Forecaster

forecaster = Forecaster.from_pretrained("REPO")
# Any xarray dataset or file with the variables below will do in place of the example.
forecast = forecaster.forecast(forecaster.example_input(), steps=1)
"""


class Publishable(Protocol):
    sources: Sequence[TrainedSource]
    provenance: Provenance

    @property
    def context(self) -> int: ...

    def save_pretrained(self, folder: str | Path) -> None: ...


def push_surrogate(
    forecaster: Publishable, repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    lines = [
        f"A surrogate that forecasts 2-D fields from {forecaster.context} frame(s). It knows:\n"
    ]
    for source in forecaster.sources:
        step, needs = source.description.time_step, [*source.layout.givens, *source.parameters]
        about = (
            f"{source.title}: {source.description.grid}, time step {f'{step:g}' if step else '1'}"
        )
        lines.append(f"- {hub.as_text(about + ', given ' * bool(needs) + ', '.join(needs))}")
    summary = "\n".join([*lines, "\nScores are against the decoded validation tokens."])
    snippet = _FORECAST_SNIPPET.replace('"REPO"', hub.place_in_snippet(options))
    provenance = forecaster.provenance
    text = hub.card(repo_id, summary, snippet, provenance, provenance.licence(license, "mit"))
    with TemporaryDirectory() as folder:
        forecaster.save_pretrained(folder)
        files = sorted(file for file in Path(folder).rglob("*") if file.is_file())
        return hub.upload(Path(folder), files, text, repo_id, **options)
