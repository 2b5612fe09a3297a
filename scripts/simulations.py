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


def tokenized(file: Path, tokenizer: Path | str | None = None, split: Any = "train") -> TokenStore:
    store = file.with_name(f"{file.stem}-{Path(tokenizer or 'tokens').name}")
    if not store.exists():
        phaedra_stack.encode_source(open_source(file), store, tokenizer, split=split, resume=True)
    return TokenStore(store)
