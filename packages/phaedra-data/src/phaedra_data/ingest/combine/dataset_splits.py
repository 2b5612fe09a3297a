"""A dataset's own split: by folders called train, valid and test, or by what its layout says."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from phaedra_data.core.description import Description
from phaedra_data.ingest.describe.one_file import Part

_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def with_folder_splits(parts: Sequence[Part]) -> list[Part]:
    """Only if every part lies in such a folder, and some in the one for training."""
    folders = [Path(part.contents.folder) for part in parts]
    # Above what they share, a name says nothing of how they differ.
    depth = max(len(Path(os.path.commonpath(folders)).parts) - 1, 0)
    names = ([_FOLDERS.get(name.lower()) for name in folder.parts[depth:]] for folder in folders)
    splits = [next(filter(None, reversed(found)), None) for found in names]
    if "train" not in splits or not all(splits):
        return list(parts)
    pairs = zip(parts, splits, strict=True)
    return [replace(part, contents=replace(part.contents, split=split)) for part, split in pairs]


def with_published_split(description: Description, parts: Sequence[Part]) -> Description:
    """The layout's last samples, or the ranges that the authors' files state."""
    count = len(description.lengths)
    validation, test = next(filter(None, (p.contents.held_out for p in parts)), (count, 0))
    if count > validation + test:
        splits = ["train"] * (count - validation - test) + ["validation"] * validation
        return replace(description, own_splits=(*splits, *["test"] * test))
    ranges = [str(description.coordinates.attrs.get(f"split_{k}_range")) for k in ("val", "test")]
    if len(parts) == 1 and all(re.fullmatch(r"\d+:\d+", text) for text in ranges):
        held, tested = (range(*map(int, text.split(":"))) for text in ranges)
        splits = [
            "test" if i in tested else "validation" if i in held else "train" for i in range(count)
        ]
        return replace(description, own_splits=tuple(splits))
    return description
