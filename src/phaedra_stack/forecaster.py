"""A surrogate with its tokenizer and its description: fields in, fields out."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr
from huggingface_hub import snapshot_download
from safetensors import SafetensorError

from phaedra_ar import PhaedraForCausalLM
from phaedra_data import Description, Source, open_source, write_netcdf
from phaedra_data.opening import SourceLike
from phaedra_data.writer import to_xarray
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.forecast import Forecast
from phaedra_stack.runtime import TOKENIZER_FOLDER, load_tokenizer, processes
from phaedra_tokenizer import PhaedraTokenizer

FORMAT_VERSION = 1
FORECASTER_FILE = "forecaster.json"


class ParameterRange(NamedTuple):
    """What a scalar parameter was in training. The model sees it scaled to -1 to 1."""

    low: float
    high: float

    def scaled(self, value: float) -> float:
        return (2 * value - self.low - self.high) / (self.high - self.low or abs(self.low) or 1)


@dataclass(eq=False)
class Forecaster:
    """`description` is that of the training data: its channels, grid, time step and statistics."""

    model: PhaedraForCausalLM
    tokenizer: PhaedraTokenizer
    description: Description
    parameters: Mapping[str, ParameterRange] = field(default_factory=dict)

    @classmethod
    def from_pretrained(
        cls, name: str | Path, subfolder: str = "", **hub_options: Any
    ) -> "Forecaster":
        """Loads a folder or a Hub id. Options such as `revision` go to `snapshot_download`."""
        folder = _folder_of(name, subfolder, hub_options)
        load: Any = PhaedraForCausalLM.from_pretrained
        try:
            record = json.loads((folder / FORECASTER_FILE).read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise UsageError(
                    f"{name} has format {record['format_version']}, which is newer than this "
                    "release. Upgrade."
                )
            model, report = load(folder, output_loading_info=True, ignore_mismatched_sizes=True)
        except (SafetensorError, json.JSONDecodeError, OSError) as error:
            file = {
                SafetensorError: "model.safetensors",
                json.JSONDecodeError: FORECASTER_FILE,
            }.get(type(error), "")
            raise UsageError(
                f"{folder / file} is damaged or incomplete ({error}). Fetch it again."
            ) from error
        tokenizer = load_tokenizer(folder / TOKENIZER_FOLDER)
        if any(report.values()) or tokenizer.fingerprint != model.config.tokenizer_fingerprint:
            raise UsageError(
                f"The weights, config.json and tokenizer in {folder} do not belong together. "
                "Use the folder as train-ar wrote it."
            )
        parameters = {key: ParameterRange(*ends) for key, ends in record["parameters"].items()}
        return cls(model.to(processes().device), tokenizer, Description.load(folder), parameters)

    def save_pretrained(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
        self.description.save(folder)
        record = {"format_version": FORMAT_VERSION, "parameters": self.parameters}
        (folder / FORECASTER_FILE).write_text(json.dumps(record, indent=2))

    def forecast(
        self, dataset: Source | SourceLike, steps: int, start: int | None = None
    ) -> xr.Dataset:
        """The `steps` frames after frame `start`, on the input's axes and with their valid times.

        `start` is the last context frame: by default the first possible one, and -1 is the newest.
        """
        forecast = self.plan(dataset, steps, start)
        return to_xarray(forecast.description, forecast.fields())

    def forecast_to_file(
        self,
        dataset: Source | SourceLike,
        steps: int,
        out: str | Path,
        start: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Like `forecast`, but streams to NetCDF, so memory does not grow with the steps."""
        outputs.check_file(Path(out), overwrite)
        forecast = self.plan(dataset, steps, start)
        with outputs.new_file(Path(out)) as draft:
            write_netcdf(draft, forecast.description, forecast.fields())

    def plan(self, dataset: Source | SourceLike, steps: int, start: int | None = None) -> Forecast:
        """Checks the input against the training data, and predicts nothing yet."""
        source = (
            dataset
            if isinstance(dataset, Source)
            else open_source(dataset, parameters=list(self.parameters))
        )
        return Forecast(self, source, steps, start)


def _folder_of(name: str | Path, subfolder: str, hub_options: dict[str, Any]) -> Path:
    folder, remedy = (
        Path(name).expanduser(),
        "Name a folder that train-ar wrote, or a Hub id such as org/name.",
    )
    if not folder.is_dir():
        if isinstance(name, Path) or name.count("/") != 1 or name[0] in "./~":
            raise UsageError(f"There is no surrogate {str(name)!r}. {remedy}")
        wanted: dict[str, Any] = {
            "allow_patterns": f"{subfolder}/*" if subfolder else None,
            "ignore_patterns": "*checkpoint-*",
        }
        try:
            folder = Path(snapshot_download(name, **(wanted | hub_options)))
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise UsageError(f"Could not fetch the surrogate {name}: {cause} {remedy}") from error
    if not (folder / subfolder / FORECASTER_FILE).is_file():
        unfinished = any(folder.glob("checkpoint-*"))
        raise UsageError(
            f"{name} holds no finished surrogate. "
            f"{'Continue its training with --resume.' if unfinished else remedy}"
        )
    return folder / subfolder
