"""A surrogate with its tokenizer and what it knows of its data, and the folder that holds them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.utils import SAFE_WEIGHTS_NAME

from phaedra_ar import PhaedraForCausalLM, Vocabulary
from phaedra_data import Description
from phaedra_data.store.checksums import checksum as file_checksum
from phaedra_data.store.checksums import is_intact
from phaedra_stack import outputs
from phaedra_stack.conditioning.parameters import ParameterRange
from phaedra_stack.conditioning.sources import TrainedSource
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import TOKENIZER_FOLDER, load_tokenizer, processes
from phaedra_stack.training.loading import FORECASTER_FILE, locate
from phaedra_stack.training_data import FILE, TrainingData
from phaedra_tokenizer import PhaedraTokenizer, Provenance
from phaedra_tokenizer.sharing.loading import weights_checksum

FORMAT_VERSION = 2
_NO_FOREIGN_CODE: dict[str, Any] = {"trust_remote_code": False, "use_safetensors": True}


@dataclass(eq=False, repr=False)
class TrainedModel:
    """A trained surrogate.

    Attributes:
        model: A `PhaedraForCausalLM`, or a stock language model.
        sources: Each kind of training data: its channels, grid, time step and statistics.
        ranges: What each scalar that conditions the model was in training.
        name: What it was loaded by. It goes into the files that it predicts.
        training_data: Its training frames' digests and climatology. Older models have none.
    """

    model: PreTrainedModel
    tokenizer: PhaedraTokenizer
    sources: Sequence[TrainedSource]
    ranges: Mapping[str, ParameterRange] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)
    name: str = ""
    training_data: TrainingData | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, PhaedraForCausalLM):
            names = [name for name in self.description.parameters if name in self.ranges]
            self.model.config.parameter_ranges = [[name, *self.ranges[name]] for name in names]
            self.model.config.window_variables = self.description.channel_names

    @property
    def description(self) -> Description:
        """That of the first source."""
        return self.sources[0].description

    @property
    def context(self) -> int:
        """The frames that a prediction of the first source sees."""
        return self.context_of(self.sources[0])

    def context_of(self, source: TrainedSource) -> int:
        return source.context or int(self.model.config.context)

    @property
    def task(self) -> str:
        """`forecast`, `map` or `fill`."""
        return str(getattr(self.model.config, "task", "forecast"))

    @property
    def drafts(self) -> bool:
        return isinstance(self.model, PhaedraForCausalLM) and self.model.config.drafts

    @property
    def parameters(self) -> list[str]:
        """The scalars that every input must bring."""
        return [n for n in self.ranges if all(n in source.parameters for source in self.sources)]

    @classmethod
    def from_pretrained(cls, name: str | Path, subfolder: str = "", **hub_options: Any) -> Self:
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
                TrainedSource.load(_source_folder(folder, number), one)
                for number, one in enumerate(record["sources"])
            ]
            file = folder / SAFE_WEIGHTS_NAME
            if weights_checksum(folder) != checksum:
                raise OSError(f"its checksum is not the one in {FORECASTER_FILE}")
            file, known = folder / FILE, None
            if expected := record.get("training_data"):
                if not is_intact(file, expected):
                    raise OSError(f"its checksum is not the one in {FORECASTER_FILE}")
                known = TrainingData.load(folder)
            file = folder / "config.json"
            load: Any = AutoModelForCausalLM.from_pretrained
            model, report = load(
                folder, output_loading_info=True, ignore_mismatched_sizes=True, **_NO_FOREIGN_CODE
            )
        except (SafetensorError, ValueError, KeyError, TypeError, OSError) as error:
            if type(error).__module__.startswith("phaedra_"):
                raise
            raise UsageError(
                f"{file} is damaged or incomplete ({error}). Fetch it again."
            ) from error
        device = processes().device
        tokenizer = load_tokenizer(getattr(model, "tokenizer", None) or folder / TOKENIZER_FOLDER)
        if any(report.values()) or tokenizer.fingerprint != model.config.tokenizer_fingerprint:
            raise UsageError(
                f"The weights, config.json and tokenizer in {folder} do not belong together. "
                "Use the folder as train-ar wrote it."
            )
        # A folder's whole path would tell of this machine.
        title = Path(name).resolve().name if Path(name).is_dir() else str(name)
        model, tokenizer = model.to(device), tokenizer.to(device)
        return cls(model, tokenizer, sources, ranges, provenance, title, known)

    def save_pretrained(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.model.save_pretrained(folder)
        if not self.drafts:
            Vocabulary(self.tokenizer.streams.values()).save_pretrained(folder)
            self.tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
        record = {
            "format_version": FORMAT_VERSION,
            "checksum": weights_checksum(folder),
            "ranges": self.ranges,
            "sources": [s.save(_source_folder(folder, i)) for i, s in enumerate(self.sources)],
            "provenance": asdict(self.provenance),
        }
        if self.training_data:
            self.training_data.save(folder)
            record["training_data"] = file_checksum(folder / FILE)
        (folder / FORECASTER_FILE).write_text(json.dumps(record, indent=1))
        outputs.follow_umask(folder)


def _source_folder(folder: Path, number: int) -> Path:
    return folder / "sources" / str(number) if number else folder
