"""The reading option `vectors`, such as "u:v,hu:hv", as vectors and back as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

from phaedra_data.core.description import Description, Vector
from phaedra_data.core.errors import DataError
from phaedra_data.core.mirrors import axis_directions
from phaedra_data.core.names import require
from phaedra_data.ingest.vectors.named import Labels

NONE = "none"


def declared_vectors(description: Description, words: Sequence[str]) -> list[Vector]:
    """A variable with levels gives a vector for each level."""
    found = [v for word in words if word.lower() != NONE for v in _vectors(description, word)]
    counts = Counter(name for vector in found for name in vector.components.values())
    if twice := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"$vectors names {twice[0]} twice. Name it once.", vectors=...)
    return found


def _vectors(description: Description, word: str) -> Iterator[Vector]:
    """A component may be left out, as in "u:", and one that points backwards has a minus."""
    parts, labels = [part.strip() for part in word.split(":")], Labels.of(description)
    known = dict.fromkeys([*description.variables, *description.channel_names])
    pairs = zip(_directions(description, len(parts)), parts, strict=False)
    typed = {along: part for along, part in pairs if part}
    names = [require(part.removeprefix("-"), known, "variable") for part in typed.values()]
    levels = [[c.name for c in description.channels if n in (c.name, c.variable)] for n in names]
    if len(set(map(len, levels))) != 1:
        example = ":".join("UVW"[: description.grid.rank])
        raise DataError(
            f"In $vectors, {word} is no vector of this grid. Write {example}, with a component "
            "for each axis, all on the same levels.",
            vectors=...,
        )
    backwards = "".join(along for along, part in typed.items() if part.startswith("-"))
    for group in zip(*levels, strict=True):
        axial = "" in typed or (len(parts) > 1 and labels[group[0]].is_axial)
        yield Vector(dict(zip(typed, group, strict=True)), "option", axial, backwards)


def _directions(description: Description, count: int) -> list[str]:
    """Those of a vector in the grid or in space, of a tensor, or of a pseudo-scalar."""
    plane = sorted(axis_directions(description.grid))
    tensor = ["".join(pair) for pair in product(plane, repeat=2)]
    return next((one for one in (plane, [*"xyz"], tensor, [""]) if len(one) == count), [])


def as_text(vectors: Sequence[Vector], description: Description) -> str:
    """What the option would be given for these vectors."""
    channels, rank = {c.name: c for c in description.channels}, description.grid.rank
    words: dict[str, None] = {}
    for vector in vectors:
        parts = {}
        variables = {channels[name].variable for name in vector.components.values()}
        for along, name in vector.components.items():
            # A variable's name stands for all its levels.
            if len(variables) == len(vector.components) and channels[name].index:
                name = channels[name].variable if "@" in name else name
            parts[along] = f"-{name}" if along and along in vector.backwards else name
        order = len(min(parts))
        slots = _directions(description, rank**order) if order else [""]
        words[":".join(parts.get(along, "") for along in slots)] = None
    return ",".join(words) or NONE
