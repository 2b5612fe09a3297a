"""Which files of a folder this product wrote, by what the folder's own records say.

A file's name proves nothing: other programs write `manifest.json` and `checkpoint-500` too.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Names the files, old and new, of a folder whose contents are being replaced.
JOURNAL = ".phaedra-replacing"
PLAN_FILE = "plan.json"
# A checkpoint has the draft while it is written or removed, and the record while it is whole.
CHECKPOINT_RECORD, CHECKPOINT_DRAFT = "run.json", "run.json.partial"
SIGNATURE = {"written_by": "phaedra"}
# The second is how the first release's records are known.
_SIGNATURES = (json.dumps(SIGNATURE).strip("{}"), '"data and model": ')

_WEIGHTS = ("config.json", "model.safetensors")
_DESCRIPTION = ("description.json", "coordinates.nc")
TOKENIZER_COPY = tuple(f"tokenizer/{name}" for name in _WEIGHTS)
_STORE = ("manifest.json", "README.md", *_DESCRIPTION)
_SURROGATE = (
    *("forecaster.json", *_WEIGHTS, *_DESCRIPTION, *TOKENIZER_COPY),
    *("generation_config.json", "tokenizer.json", "tokenizer_config.json"),
    "training_data.safetensors",
)
# The first release's demo was of ns-gauss.
_DEMO = tuple(
    f"{family}-{runs}.nc"
    for runs in ("training", "held-out")
    for family in ("shallow-water", "ns-gauss")
)


def _record(file: Path | bytes, *keys: str) -> dict[str, Any]:
    """Empty unless the file, or its content, is a JSON object with all the keys."""
    try:
        record = json.loads(file if isinstance(file, bytes) else file.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and set(keys) <= record.keys() else {}


def _present(folder: Path, names: Iterable[str]) -> list[Path]:
    """A record may come from anyone, and cannot name a file outside its folder."""
    inside = (name for name in map(Path, names) if not name.anchor and ".." not in name.parts)
    return [folder / name for name in dict.fromkeys(inside) if (folder / name).is_file()]


def store_names(manifest: Path | bytes) -> list[str]:
    """The files that a store's manifest stands for. Another program's stands for none."""
    if not (record := _record(manifest, "format_version", "fingerprint", "streams", "checksums")):
        return []
    copy = TOKENIZER_COPY if record.get("tokenizer") == "tokenizer" else ()
    return [*_STORE, *copy, *record["checksums"]]


def store_files(folder: Path) -> list[Path]:
    return _present(folder, store_names(folder / _STORE[0]))


def unfinished_store_files(folder: Path) -> list[Path]:
    """The plan comes last, so that what a kill leaves of a removal is still known."""
    drafts = list(folder.glob(f".{PLAN_FILE}.*"))
    if not _record(folder / PLAN_FILE, "job", "statistics"):
        return drafts
    work = [
        file
        for pattern in ("data/*.parquet", "receipts/*.json", "receipts/*.partial")
        for file in folder.glob(pattern)
        if re.fullmatch(r"(train|validation|test)-\d+", file.stem)
    ]
    # safetensors writes under a temporary name.
    work += folder.glob("tokenizer/.tmp*")
    return [*drafts, *work, *_present(folder, (*_STORE, *TOKENIZER_COPY, PLAN_FILE))]


def model_files(folder: Path) -> list[Path]:
    if surrogate := _record(folder / _SURROGATE[0], "format_version", "checksum", "sources"):
        numbers = range(1, len(surrogate["sources"]))
        others = [f"sources/{number}/{name}" for number in numbers for name in _DESCRIPTION]
        return _present(folder, (*_SURROGATE, *others))
    is_tokenizer = _record(folder / _WEIGHTS[0]).get("model_type") == "phaedra_tokenizer"
    return _present(folder, _WEIGHTS[::-1]) if is_tokenizer else []


def checkpoint_files(folder: Path) -> list[Path]:
    """Of one `checkpoint-<step>`. Its record or draft comes last."""
    marks = _present(folder, (CHECKPOINT_RECORD, CHECKPOINT_DRAFT))
    if not marks:
        return []
    if marks[0].name == CHECKPOINT_RECORD:
        text = marks[0].read_text(errors="replace")
        if not any(signature in text for signature in _SIGNATURES):
            return []
    if record := _record(marks[0], "checksums"):
        return [*_present(folder, record["checksums"]), *marks]
    return [*(file for file in folder.rglob("*") if file.is_file() and file not in marks), *marks]


def checkpoint_folders(out: Path) -> list[Path]:
    """Anyone's, by their steps."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in out.glob("checkpoint-*")}
    numbered = (path for path, step in steps.items() if step.isdecimal() and path.is_dir())
    return sorted(numbered, key=lambda path: int(steps[path]))


def journal_files(folder: Path) -> list[Path]:
    if not (folder / JOURNAL).is_file():
        return []
    # A kill may have cut the last line short.
    return _present(folder, (folder / JOURNAL).read_text("utf-8").split("\n")[:-1])


def _demo_files(folder: Path) -> list[Path]:
    if not _present(folder, _DEMO[:2]):
        return []
    return _present(folder, (*_DEMO, *["report.html"] * bool(model_files(folder / "surrogate"))))


def listed_files(folder: Path) -> list[Path]:
    """Of a store, a model or a checkpoint: the outputs that are spoilt if one file changes."""
    return store_files(folder) or checkpoint_files(folder) or model_files(folder)


@dataclass(frozen=True)
class FolderKind:
    """One kind of output folder.

    Attributes:
        finished, unfinished: Give the files of an earlier output, and of work towards one.
        names: What a new output is sure to write.
        companions: Entries that may be there before anything is listed.
    """

    title: str
    finished: Callable[[Path], list[Path]]
    names: tuple[str, ...]
    unfinished: Callable[[Path], list[Path]] = lambda _: []
    companions: tuple[str, ...] = ()


STORE = FolderKind("a token store", store_files, _STORE)
UNFINISHED_STORE = FolderKind("an unfinished token store", unfinished_store_files, _STORE)
DEMO = FolderKind("a demo", _demo_files, (*_DEMO, "report.html"))
MODEL = FolderKind(
    "a model",
    model_files,
    _WEIGHTS,
    unfinished=lambda out: [f for one in checkpoint_folders(out) for f in checkpoint_files(one)],
    companions=("runs",),  # TensorBoard's
)
