"""A surrogate with its tokenizer and what it knows of its data, and the folder that holds them."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME

from phaedra_ar import Vocabulary
from phaedra_data import DataWarning, Description
from phaedra_data.core.description import COORDINATES_FILE, DESCRIPTION_FILE
from phaedra_data.store.checksums import checksum, is_intact
from phaedra_stack import outputs, training_data
from phaedra_stack.conditioning.parameters import ParameterRange
from phaedra_stack.errors import PhaedraError, UsageError
from phaedra_stack.runtime import TOKENIZER_FOLDER, load_tokenizer, processes
from phaedra_stack.stores.privacy import shareable
from phaedra_stack.surrogate import older_formats, steps
from phaedra_stack.surrogate.loading import FORECASTER_FILE, locate
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.tasks import TASKS
from phaedra_stack.training_data import TrainingData
from phaedra_tokenizer import PhaedraTokenizer, Provenance
from phaedra_tokenizer.sharing.loading import weights_checksum

FORMAT_VERSION = 3
_NO_FOREIGN_CODE: dict[str, Any] = {"trust_remote_code": False, "use_safetensors": True}


@dataclass(eq=False, repr=False)
class TrainedModel:
    """A trained surrogate.

    Attributes:
        model: A `PhaedraForCausalLM`, or a stock language model.
        sources: Each kind of training data: its channels, grid, time step and statistics.
        name: What it was loaded by. It goes into the files that it predicts.
        training_data: Its training frames' digests and climatology. Older models have none.
    """

    model: PreTrainedModel
    tokenizer: PhaedraTokenizer
    sources: Sequence[TrainedSource]
    provenance: Provenance = field(default_factory=Provenance)
    name: str = ""
    training_data: TrainingData | None = None

    def __post_init__(self) -> None:
        if not steps.is_stock(self.model):
            config, first = self.model.config, self.sources[0]
            config.parameter_ranges = [[name, *self.ranges[name]] for name in first.parameters]
            config.parameter_defaults = first.conditions.defaults
            config.window_variables = self.description.channel_names

    @property
    def description(self) -> Description:
        """That of the first source."""
        return self.sources[0].description

    @property
    def context(self) -> int:
        """The frames that a prediction of the first source sees."""
        return self.sources[0].context

    @property
    def ranges(self) -> Mapping[str, ParameterRange]:
        """What each scalar that conditions the model was in training."""
        return self.sources[0].ranges

    @property
    def task(self) -> str:
        """`forecast`, `map` or `fill`."""
        return str(getattr(self.model.config, "task", "forecast"))

    @property
    def drafts(self) -> bool:
        return steps.drafts(self.model)

    @property
    def parameters(self) -> list[str]:
        """The scalars that every input must bring."""
        return [n for n in self.ranges if all(n in source.parameters for source in self.sources)]

    def weakness(self, source: TrainedSource) -> str:
        """Says so if the model lost to its baseline on this source, and is empty otherwise."""
        if (score := source.validation) is None or score.error <= score.baseline:
            return ""
        return (
            f"The model is worse than {TASKS[self.task].baseline}: its validation error is "
            f"{score.error:.3g} against {score.baseline:.3g}."
        )

    def warn_if_weak(self, source: TrainedSource, prefix: str = "") -> None:
        if weakness := self.weakness(source):
            remedy = "Train for longer, on more data, or with a lower $learning_rate."
            warning = DataWarning(f"{prefix}{weakness} {remedy}", learning_rate=...)
            warnings.warn(warning, stacklevel=3)

    @classmethod
    def from_pretrained(cls, name: str | Path, subfolder: str = "", **hub_options: Any) -> Self:
        """Loads a bundled name, a folder or a Hub id.

        Options such as `revision`, `token` and `local_files_only` go to `snapshot_download`.
        """
        folder = locate(name, subfolder, hub_options)
        with _reading(folder / FORECASTER_FILE):
            record = json.loads((folder / FORECASTER_FILE).read_bytes())
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise UsageError(
                    f"{name} has format {version}, which is newer than this release. Upgrade."
                )
            _check_files(folder, record["checksum"], record["checksums"] if version > 2 else {})
        with _reading(folder / CONFIG_NAME):
            load: Any = AutoModelForCausalLM.from_pretrained
            model, report = load(
                folder, output_loading_info=True, ignore_mismatched_sizes=True, **_NO_FOREIGN_CODE
            )
        tokenizer = load_tokenizer(getattr(model, "tokenizer", None) or folder / TOKENIZER_FOLDER)
        if any(report.values()) or tokenizer.fingerprint != model.config.tokenizer_fingerprint:
            raise UsageError(
                f"The weights, config.json and tokenizer in {folder} do not belong together. "
                "Use the folder as train-ar wrote it."
            )
        with _reading(folder / FORECASTER_FILE):
            sources = list(_sources(folder, record, model.config.context))
            provenance = Provenance(**record["provenance"])
            known = TrainingData.load(folder) if version > 2 else None
        # A folder's whole path would tell of this machine.
        title = Path(name).resolve().name if Path(name).is_dir() else str(name)
        device = processes().device
        return cls(model.to(device), tokenizer.to(device), sources, provenance, title, known)

    def save_pretrained(self, folder: str | Path) -> None:
        folder, files = Path(folder), list[Path]()
        self.model.save_pretrained(folder)
        if not self.drafts:
            Vocabulary(self.tokenizer.streams.values()).save_pretrained(folder)
            self.tokenizer.save_pretrained(folder / TOKENIZER_FOLDER)
        for number, source in enumerate(self.sources):
            (place := _source_folder(folder, number)).mkdir(parents=True, exist_ok=True)
            shareable(source.description).save(place)
            files += [place / DESCRIPTION_FILE, place / COORDINATES_FILE]
        if self.training_data:
            self.training_data.save(folder)
            files.append(folder / training_data.FILE)
        record = {
            "format_version": FORMAT_VERSION,
            "checksum": weights_checksum(folder),
            "checksums": {file.relative_to(folder).as_posix(): checksum(file) for file in files},
            "ranges": self.ranges,
            "sources": [source.to_record() for source in self.sources],
            "provenance": asdict(self.provenance),
        }
        (folder / FORECASTER_FILE).write_text(json.dumps(record, indent=1))
        outputs.follow_umask(folder)


def _sources(folder: Path, record: Mapping[str, Any], context: int) -> Iterator[TrainedSource]:
    ranges = {key: ParameterRange(*ends) for key, ends in record["ranges"].items()}
    for number, one in enumerate(record["sources"]):
        description = Description.load(_source_folder(folder, number))
        if record["format_version"] < FORMAT_VERSION:
            yield older_formats.migrated_source(description, ranges, one, context)
        else:
            yield TrainedSource.from_record(description, ranges, one)


def _check_files(folder: Path, of_weights: str, of_others: Mapping[str, str]) -> None:
    with _reading(folder / SAFE_WEIGHTS_NAME):
        damaged = [] if weights_checksum(folder) == of_weights else [SAFE_WEIGHTS_NAME]
    damaged += [name for name in of_others if not is_intact(folder / name, of_others[name])]
    if damaged:
        raise _damaged(folder / damaged[0], f"its checksum is not the one in {FORECASTER_FILE}")


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except PhaedraError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError, OSError) as error:
        raise _damaged(file, error) from error


def _damaged(file: Path, cause: object) -> UsageError:
    return UsageError(f"{file} is damaged or incomplete ({cause}). Fetch it again.")


def _source_folder(folder: Path, number: int) -> Path:
    return folder / "sources" / str(number) if number else folder
