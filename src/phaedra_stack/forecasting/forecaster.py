"""A surrogate with its tokenizer and its description: fields in, fields out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.utils import SAFE_WEIGHTS_NAME

from phaedra_ar import Vocabulary
from phaedra_data import Description, Source, open_source, write_netcdf
from phaedra_data.export.writer import to_xarray
from phaedra_data.ingest.opening import SourceLike
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.training.loading import FORECASTER_FILE, locate
from phaedra_stack.forecasting.publishing import push_surrogate
from phaedra_stack.conditioning.sources import ParameterRange, TrainedSource
from phaedra_stack.runtime import TOKENIZER_FOLDER, load_tokenizer, processes
from phaedra_tokenizer import PhaedraTokenizer, Provenance
from phaedra_tokenizer.loading import weights_checksum

FORMAT_VERSION = 1


@dataclass(eq=False)
class Forecaster:
    """A trained surrogate.

    Attributes:
        model: A `PhaedraForCausalLM`, or a stock language model.
        sources: Each kind of training data: its channels, grid, time step and statistics.
        ranges: What each scalar that conditions the model was in training.
    """

    model: PreTrainedModel
    tokenizer: PhaedraTokenizer
    sources: Sequence[TrainedSource]
    ranges: Mapping[str, ParameterRange] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def description(self) -> Description:
        """That of the first source."""
        return self.sources[0].description

    @property
    def context(self) -> int:
        return int(self.model.config.context)

    @property
    def parameters(self) -> list[str]:
        """The scalars that every input must bring."""
        return [n for n in self.ranges if all(n in source.parameters for source in self.sources)]

    @classmethod
    def from_pretrained(
        cls, name: str | Path, subfolder: str = "", **hub_options: Any
    ) -> "Forecaster":
        """Loads a bundled name, a folder or a Hub id.

        Options such as `revision`, `token` and `local_files_only` go to `snapshot_download`.
        """
        folder = locate(name, subfolder, hub_options)
        file = folder / FORECASTER_FILE
        try:
            record = json.loads(file.read_bytes())
            if record["format_version"] > FORMAT_VERSION:
                raise UsageError(
                    f"{name} has format {record['format_version']}, which is newer than this "
                    "release. Upgrade."
                )
            checksum, provenance = record["checksum"], Provenance(**record["provenance"])
            ranges = {key: ParameterRange(*ends) for key, ends in record["ranges"].items()}
            sources = [
                TrainedSource.load(_source_folder(folder, i), own)
                for i, own in enumerate(record["sources"])
            ]
            file = folder / SAFE_WEIGHTS_NAME
            if weights_checksum(folder) != checksum:
                raise OSError(f"its checksum is not the one in {FORECASTER_FILE}")
            file = folder / "config.json"
            load: Any = AutoModelForCausalLM.from_pretrained
            model, report = load(
                folder, output_loading_info=True, ignore_mismatched_sizes=True, **_OWN_CODE
            )
        except (SafetensorError, ValueError, KeyError, TypeError, OSError) as error:
            if type(error).__module__.startswith("phaedra_"):
                raise
            raise UsageError(
                f"{file} is damaged or incomplete ({error}). Fetch it again."
            ) from error
        tokenizer = load_tokenizer(folder / TOKENIZER_FOLDER)
        if any(report.values()) or tokenizer.fingerprint != model.config.tokenizer_fingerprint:
            raise UsageError(
                f"The weights, config.json and tokenizer in {folder} do not belong together. "
                "Use the folder as train-ar wrote it."
            )
        return cls(model.to(processes().device), tokenizer, sources, ranges, provenance)

    def save_pretrained(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.model.save_pretrained(folder)
        Vocabulary(self.tokenizer.streams.values()).save_pretrained(folder)
        self.tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
        record = {
            "format_version": FORMAT_VERSION,
            "checksum": weights_checksum(folder),
            "ranges": self.ranges,
            "sources": [s.save(_source_folder(folder, i)) for i, s in enumerate(self.sources)],
            "provenance": asdict(self.provenance),
        }
        (folder / FORECASTER_FILE).write_text(json.dumps(record, indent=1))

    def push_to_hub(self, repo_id: str, license: str | None = None, **options: Any) -> str:
        """Publishes all that a forecast needs, with a card. See `phaedra_stack.push_to_hub`."""
        return push_surrogate(self, repo_id, license, options)

    def example_input(self) -> Source:
        """Uniform fields at the training means: enough frames to try one step of a forecast."""
        known = self.description
        first = known.first_frames(self.context + 1)
        return Source(
            first, lambda _, __, name: np.full(known.grid.size, known.statistics[name].mean)
        )

    def forecast(
        self,
        dataset: Source | SourceLike,
        steps: int,
        start: int | None = None,
        members: int | None = None,
        seed: int = 0,
    ) -> xr.Dataset:
        """The `steps` frames after frame `start`, on the input's axes and with their valid times.

        Args:
            start: The last context frame: by default the first possible one, and -1 is the newest.
            members: Sample this many forecasts along a `member` axis, in place of the median one.
        """
        forecast = Forecast(self, self._opened(dataset), steps, start, members, seed)
        return to_xarray(forecast.description, forecast.fields())

    def forecast_to_file(
        self,
        dataset: Source | SourceLike,
        steps: int,
        out: str | Path,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Takes `forecast`'s options and streams to NetCDF: memory does not grow with the steps."""
        with outputs.new_file(out, overwrite, [dataset]) as draft:
            forecast = Forecast(self, self._opened(dataset), steps, **options)
            write_netcdf(draft, forecast.description, forecast.fields())

    def _opened(self, dataset: Source | SourceLike) -> Source:
        if isinstance(dataset, Source):
            return dataset
        return open_source(dataset, parameters=self.parameters)


_OWN_CODE: dict[str, Any] = {"trust_remote_code": False, "use_safetensors": True}


def _source_folder(folder: Path, number: int) -> Path:
    return folder / "sources" / str(number) if number else folder
