"""The mirror images and rotations of a source, which need to know what its vectors are."""

import warnings
from collections.abc import Sequence

from phaedra_data.core.description import Description, Vector
from phaedra_data.core.errors import DataError, DataWarning
from phaedra_data.core.mirrors import (
    Symmetry,
    grid_moves,
    has_directions,
    on_the_globe,
    with_channels,
)
from phaedra_data.core.names import listing
from phaedra_data.ingest.vectors.named import named_vectors
from phaedra_data.ingest.vectors.option import as_text

__all__ = ["Symmetry", "symmetries"]


def symmetries(description: Description) -> list[Symmetry]:
    """Every flip, with every exchange of like axes: up to 2 on a line, 8 and 48 above.

    The identity comes first. Only on lines and planes is a symmetry's place always its number.
    """
    grid, names, vectors = description.grid, description.channel_names, description.vectors
    if on_the_globe(grid):
        raise DataError(
            "A rotating planet has no mirror images. Leave out $augment or $symmetries.",
            augment=...,
            symmetries=...,
        )
    if vectors is None:
        vectors = _of_an_older_store(description)
    elif unsettled := [vector for vector in vectors if vector.basis == "name"]:
        raise DataError(
            f"To mirror {_channels(unsettled)}, it must be known whether they are scalars or which "
            "components of a vector, and neither the file nor the data settle that. Encode with "
            "$vectors, if those are the components along x, y and z, or else give it `none` or "
            "the right ones. A name by itself is a field that changes sign in a mirror.",
            vectors=as_text(vectors, description),
        )
    directed = (v for v in vectors if v.basis != "data" and any(v.components))
    if not has_directions(grid) and any(directed):
        raise DataError(
            "To mirror a vector, the axis that each component is along must be known. Name the "
            "axes x, y and z in $dims.",
            dims=...,
        )
    found = (with_channels(move, grid, names, vectors) for move in grid_moves(grid))
    return [symmetry for symmetry in found if symmetry]


def _of_an_older_store(description: Description) -> tuple[Vector, ...]:
    """Formats 1 and 2 keep no vectors, and trainings that went by the names must resume."""
    in_a_flow = description.grid.rank == 1 and len(description.channels) > 1
    vectors = [
        vector
        for vector in named_vectors(description)
        if vector.basis == "file" or vector.axial or len(vector.components) > 1 or in_a_flow
    ]
    if guessed := [vector for vector in vectors if vector.basis == "name"]:
        message = (
            f"This store does not say what its vectors are, so {_channels(guessed)} are mirrored "
            "as a vector's components, by their names. If they are none, encode it again."
        )
        warnings.warn(DataWarning(message), stacklevel=3)
    return tuple(vectors)


def _channels(vectors: Sequence[Vector]) -> str:
    return listing(name for vector in vectors for name in vector.components.values())
