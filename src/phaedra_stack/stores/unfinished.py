"""`<out>.partial`: the work on a store until it is whole, and the plan that it follows."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from phaedra_data.core.description import Statistics
from phaedra_data.store.writing import RECEIPTS_FOLDER
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.outputs.listings import PLAN_FILE
from phaedra_stack.stores.statistics import load_statistics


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
    measure: Callable[[], Statistics],
) -> Statistics:
    """Starts the folder, or checks that it is this job's. Returns the store's statistics."""
    outputs.check_folder(partial, outputs.UNFINISHED_STORE, True, inputs)
    plan = partial / PLAN_FILE
    if plan in outputs.UNFINISHED_STORE.finished(partial):
        saved = json.loads(plan.read_bytes())
        if resume and saved["job"] == job:
            return load_statistics(saved["statistics"])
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
    statistics = measure()
    discard(partial)
    with outputs.new_file(plan) as draft:
        draft.write_text(json.dumps({"job": job, "statistics": statistics}))
    return statistics


def discard(partial: Path) -> None:
    outputs.remove(outputs.UNFINISHED_STORE.finished(partial), partial)
    outputs.remove_empty(partial / name for name in ("data", "tokenizer", RECEIPTS_FOLDER, ""))
