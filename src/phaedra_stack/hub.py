"""Publishes a tokenizer, a surrogate or a token store on the Hugging Face Hub, with a card."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from phaedra_data import TokenStore
from phaedra_data.core.description import COORDINATES_FILE, DESCRIPTION_FILE
from phaedra_data.store.manifest import MANIFEST_FILE
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.forecasting.loading import FORECASTER_FILE, bundled_names
from phaedra_stack.runtime import TOKENIZER_FOLDER
from phaedra_tokenizer import PhaedraTokenizer, Provenance, hub

_FORECAST_SNIPPET = """
from phaedra_stack import Forecaster

forecaster = Forecaster.from_pretrained("REPO")
# Any xarray dataset or file with the variables below will do in place of the example.
forecast = forecaster.forecast(forecaster.example_input(), steps=1)
"""
_STORE_SNIPPET = """
from phaedra_data import TokenStore

store = TokenStore("hf://datasets/REPO")
first_frame = next(store.rows()).streams  # each stream's ids [C, h, w]
"""


def push_to_hub(
    folder: str | Path, repo_id: str, license: str | None = None, **options: Any
) -> str:
    """Uploads what a loader needs, and no checkpoints or other files. Returns the commit's address.

    Args:
        folder: What `train-tokenizer`, `train-ar` or `encode` wrote, or a bundled name.
        license: A Hub licence id. The default is MIT for a model and `unknown` for a store, unless
            the base weights or the data forbid commercial use.
        options: `private`, `token`, `revision`, `subfolder`, `commit_message`, `create_pr`.
    """
    path = Path(folder).expanduser()
    if (path / MANIFEST_FILE).is_file() or Path(f"{path}.partial").is_dir():
        return _push_store(TokenStore(path), repo_id, license, options)
    if (path / FORECASTER_FILE).is_file() or folder in bundled_names():
        return push_surrogate(Forecaster.from_pretrained(folder), repo_id, license, options)
    return PhaedraTokenizer.from_pretrained(folder).push_to_hub(repo_id, license, **options)


def push_surrogate(
    forecaster: Forecaster, repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    lines = [
        f"A surrogate that forecasts 2-D fields from {forecaster.context} frame(s). It knows:\n"
    ]
    for source in forecaster.sources:
        step, needs = source.description.time_step, [*source.layout.givens, *source.parameters]
        facts = (
            f"{source.title}: {source.description.grid}, time step {f'{step:g}' if step else '1'}"
        )
        lines.append(f"- {hub.as_text(facts + ', given ' * bool(needs) + ', '.join(needs))}")
    summary = "\n".join([*lines, "\nScores are against the decoded validation tokens."])
    snippet = _FORECAST_SNIPPET.replace('"REPO"', hub.place_in_snippet(options))
    provenance = forecaster.provenance
    text = hub.card(repo_id, summary, snippet, provenance, provenance.licence(license, "mit"))
    with TemporaryDirectory() as folder:
        forecaster.save_pretrained(folder)
        return hub.upload(Path(folder), _files_in(Path(folder)), text, repo_id, **options)


def _push_store(
    store: TokenStore, repo_id: str, license: str | None, options: dict[str, Any]
) -> str:
    store.verify()
    description, manifest = store.description, store.manifest
    summary = hub.as_text(
        f"Tokens of {len(description.lengths):,} trajectories and {sum(description.lengths):,} "
        f"frames, on the grid {description.grid}."
    )
    place = "REPO" + "".join(
        sign + options[key]
        for sign, key in (("@", "revision"), ("/", "subfolder"))
        if options.get(key)
    )
    provenance = Provenance(**manifest.provenance)
    licence, snippet = provenance.licence(license, "unknown"), _STORE_SNIPPET.replace("REPO", place)
    text = hub.card(
        repo_id, summary, snippet, provenance, licence, configs=manifest.dataset_configs
    )
    names = [MANIFEST_FILE, DESCRIPTION_FILE, COORDINATES_FILE, *manifest.checksums]
    files = [store.path / name for name in names] + _files_in(store.path / TOKENIZER_FOLDER)
    return hub.upload(store.path, files, text, repo_id, "dataset", **options)


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())
