"""Arithmetic in all of float32's digits, whatever a training around it has switched on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Turns autocast and TF32 off.

    `cudnn.flags(allow_tf32=...)` would raise once transformers has set `fp32_precision`.
    """
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = {backend: backend.fp32_precision for backend in backends if device.type == "cuda"}
    try:
        for backend in before:
            backend.fp32_precision = "ieee"
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend, precision in before.items():
            backend.fp32_precision = precision
