"""`<out>.partial`: the work on a store until it is whole, and the plan that it follows."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from phaedra_data.core.description import Statistics
from phaedra_data.store.manifest import FORMAT_VERSION
from phaedra_data.store.writing import RECEIPTS_FOLDER
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import PLAN_FILE
from phaedra_stack.stores.statistics import load_statistics


@dataclass(frozen=True)
class Plan:
    """What was measured before the first shard, and so holds for a resumed run too.

    Attributes:
        tokenizer: The bundled one that was chosen, if none was named.
        rms_errors: What corrections bring each channel's error down to, where the tokens cannot.
        format_version: That of the shards.
    """

    statistics: Statistics
    tokenizer: str | None = None
    rms_errors: Mapping[str, float] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


def folder_for(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


def has_shards(partial: Path) -> bool:
    """Without one, there is nothing to resume."""
    return any(partial.glob(f"{RECEIPTS_FOLDER}/*.json"))


def begin(
    partial: Path,
    job: dict[str, Any],
    resume: bool,
    overwrite: bool,
    inputs: Iterable[object],
    measure: Callable[[], Plan],
) -> Plan:
    """Starts the folder, or checks that it is this job's. Returns the plan to follow."""
    outputs.check_folder(partial, outputs.UNFINISHED_STORE, True, inputs)
    plan = partial / PLAN_FILE
    if plan in outputs.UNFINISHED_STORE.finished(partial):
        saved = json.loads(plan.read_bytes())
        begun = saved.pop("job")
        saved = {"format_version": 2} | saved
        if resume and begun == (job if saved["format_version"] > 2 else _in_version_2(job)):
            return Plan(**(saved | {"statistics": load_statistics(saved["statistics"])}))
        if resume and has_shards(partial):
            raise outputs.restart_advice(
                f"{partial} was begun with other files, flags or tokenizer. Resume with the first "
                "command",
                overwrite,
            )
        if not overwrite and has_shards(partial):
            raise UsageError(
                f"{partial} is unfinished. Continue with $resume, or start again with $overwrite.",
                resume=True,
                overwrite=True,
            )
    measured = measure()
    discard(partial)
    with outputs.new_file(plan) as draft:
        draft.write_text(json.dumps({"job": job, **asdict(measured)}))
    return measured


def _in_version_2(job: dict[str, Any]) -> dict[str, Any] | None:
    """The job as version 2 recorded it, or None if that version could not do it."""
    manifest = json.loads(job["store"]) | {"format_version": 2}
    if manifest.pop("max_error"):
        return None
    return {"data": job["data"], "files": job["files"], "store": json.dumps(manifest)}


def discard(partial: Path) -> None:
    outputs.remove(outputs.UNFINISHED_STORE.finished(partial), partial)
    outputs.remove_empty(partial / name for name in ("data", "tokenizer", RECEIPTS_FOLDER, ""))
