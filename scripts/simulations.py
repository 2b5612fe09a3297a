"""Simulated files and their token stores, made once and kept in a script's output folder."""

from pathlib import Path
from typing import Any

import phaedra_stack
from phaedra_data import TokenStore, open_source
from phaedra_data.simulate import simulate
from phaedra_stack.outputs import new_file


def simulated(
    folder: Path, family: str, kind: str, trajectories: int, seed: int, **options: Any
) -> Path:
    file = folder / f"{family}-{kind}-{trajectories}.nc"
    if not file.exists():
        with new_file(file) as draft:
            simulate(family, draft, trajectories, seed, **options)
    return file


def tokenized(file: Path, tokenizer: Path | None = None, **options: Any) -> TokenStore:
    """Every trajectory is in the training split."""
    store = file.with_name(f"{file.stem}-{tokenizer.name if tokenizer else 'tokens'}")
    if not store.exists():
        source = open_source(file, **options)
        phaedra_stack.encode_source(source, store, tokenizer, split="train", resume=True)
    return TokenStore(store)
