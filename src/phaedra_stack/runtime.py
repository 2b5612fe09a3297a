"""Where the work runs: on CUDA when it is present, and in every process of `accelerate launch`."""

import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from phaedra_tokenizer import PhaedraTokenizer

DEFAULT_TOKENIZER, LINE_TOKENIZER = "compact-4x4", "physics-4"
# Where a store or a surrogate keeps its copy of the tokenizer.
TOKENIZER_FOLDER = "tokenizer"
Result = TypeVar("Result")


def processes() -> Any:
    # The others wait while the first process measures statistics, which can take hours.
    return PartialState(cpu=not torch.cuda.is_available(), timeout=timedelta(days=2))


def is_sharded() -> bool:
    """Whether FSDP spreads the weights over the processes."""
    return os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"


def has_bfloat16_cpu() -> bool:
    """Whether the work runs on a CPU that multiplies bfloat16 itself. Others only emulate it."""
    return processes().device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def on_main(work: Callable[[], Result]) -> Result:
    """Runs `work` in the first process, and gives every process its result or its refusal."""
    state, outcome = processes(), [None, None]
    if state.num_processes == 1:
        return work()
    if state.is_main_process:
        try:
            outcome[0] = work()  # type: ignore[call-overload]
        except (ValueError, OSError) as error:
            outcome[1] = error  # type: ignore[call-overload]
    result, refusal = broadcast_object_list(outcome)
    if refusal is not None:
        raise refusal
    return result


def default_tokenizer(rank: int) -> str:
    return LINE_TOKENIZER if rank == 1 else DEFAULT_TOKENIZER


def load_tokenizer(
    tokenizer: str | Path | PhaedraTokenizer | None, rank: int = 2
) -> PhaedraTokenizer:
    """Without a name, the default for grids of this `rank`."""
    if isinstance(tokenizer, PhaedraTokenizer):
        return tokenizer
    name = tokenizer or default_tokenizer(rank)
    return PhaedraTokenizer.from_pretrained(name).to(processes().device)
