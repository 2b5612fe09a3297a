"""The record of a surrogate's training data, and the file that holds it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from phaedra_data import TokenStore
from phaedra_stack.training_data.climatology import Climatology
from phaedra_stack.training_data.frames import StoreFrames
from phaedra_stack.training_data.sampling import Decoded, training_climatology

FILE = "training_data.safetensors"


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Holds means and digests of the training data, and none of its frames.

    Attributes:
        climatologies: One for each of the model's sources. It is None for a source of one frame.
        stores: The frames of every store that the model, or one it was fine-tuned from, learnt.
    """

    climatologies: Sequence[Climatology | None]
    stores: Sequence[StoreFrames]

    @classmethod
    def of(
        cls,
        sources: Sequence[Sequence[Decoded]],
        stores: Sequence[TokenStore],
        predicted: Collection[str],
        inherited: "TrainingData | None" = None,
    ) -> Self:
        """Reads the training splits.

        Args:
            sources: The stores of each of the model's sources.
            stores: Every store that the model was trained on.
            predicted: The names of the channels that the model predicts.
            inherited: The record of the model that was fine-tuned.
        """
        learnt = {id(one.store): one.splits for alike in sources for one in alike}
        frames = [StoreFrames.of(s, predicted, learnt.get(id(s), ["train"])) for s in stores]
        frames += inherited.stores if inherited else ()
        return cls(
            [training_climatology(alike, predicted) for alike in sources],
            list({one.identity(): one for one in frames}.values()),
        )

    def save(self, folder: Path) -> None:
        arrays: dict[str, np.ndarray] = {}
        record = {
            kind: [one and _split(one, f"{kind}.{i}", arrays) for i, one in enumerate(parts)]
            for kind, parts in vars(self).items()
        }
        save_file(arrays, folder / FILE, {"record": json.dumps(record)})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Returns None for a model of format 1 or 2, which has no such record."""
        if not (folder / FILE).is_file():
            return None
        with safe_open(folder / FILE, "numpy") as file:
            record = json.loads(file.metadata()["record"])

            def joined(kind: str, part: type) -> list[Any]:
                return [
                    one and part(**one | _arrays(part, one, f"{kind}.{i}", file))
                    for i, one in enumerate(record[kind])
                ]

            return cls(joined("climatologies", Climatology), joined("stores", StoreFrames))


def _split(part: Any, prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Adds a dataclass's arrays to `arrays`, and returns its other attributes."""
    values = {member.name: getattr(part, member.name) for member in fields(part)}
    for name in [name for name, value in values.items() if isinstance(value, np.ndarray)]:
        arrays[f"{prefix}.{name}"] = np.ascontiguousarray(values.pop(name))
    return values


def _arrays(part: type, plain: Collection[str], prefix: str, file: Any) -> dict[str, np.ndarray]:
    names = (member.name for member in fields(part) if member.name not in plain)
    return {name: file.get_tensor(f"{prefix}.{name}") for name in names}
