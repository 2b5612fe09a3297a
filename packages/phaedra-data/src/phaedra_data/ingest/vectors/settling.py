"""Settles a source's vectors: by the option, then by the file, and then by tests on the data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, permutations, product
from typing import NamedTuple

import numpy as np

from phaedra_data.core.description import Description, Vector
from phaedra_data.core.grid import Grid
from phaedra_data.core.mirrors import axis_directions, has_directions, on_the_globe
from phaedra_data.ingest.describe.sample import MOST_CHANNELS, Sample
from phaedra_data.ingest.layouts.pdegym import NAME as PDEGYM
from phaedra_data.ingest.vectors.equivariance import MirrorTests
from phaedra_data.ingest.vectors.named import VECTOR_COMPONENT, Labels, named_vectors
from phaedra_data.ingest.vectors.option import NONE, declared_vectors

# A reading is ruled out by one whose residual is smaller by this much in the logarithm.
_MARGIN = 0.4
_MOST_DOUBTS, _MOST_SEARCHED = 4, 5


class _Layout(NamedTuple):
    """How the arrays may lie otherwise than their names say."""

    transposed: bool = False
    upside_down: bool = False

    def applied(self, vector: Vector, grid: Grid) -> Vector:
        if vector.basis == "option" or not any(self):
            return vector
        first, *_, last = sorted(axis_directions(grid))
        exchange = str.maketrans(first + last, last + first) if self.transposed else {}
        components = {along.translate(exchange): n for along, n in vector.components.items()}
        return replace(vector, components=components, backwards=last * self.upside_down)


_LAYOUTS = _Layout(), _Layout(True), _Layout(False, True), _Layout(True, True)


class _Reading(NamedTuple):
    """`kept` tells, for each suspected vector, whether it is one."""

    layout: _Layout
    kept: tuple[bool, ...]


def with_vectors(description: Description, words: Sequence[str], sample: Sample) -> Description:
    """`words` are those of the option `vectors`."""
    vectors = declared_vectors(description, words)
    if NONE in map(str.lower, words):
        return replace(description, vectors=tuple(vectors))
    taken = set(_members(vectors))
    named = [v for v in named_vectors(description) if not taken & set(_members([v]))]
    if sample.source.layout == PDEGYM and "p" in description.channel_names:
        # Its makers document u and v of the compressible sets, whose data may not tell.
        named = [replace(vector, basis="file") for vector in named]
    # With the option, only a pseudo-scalar that it does not name is left in doubt.
    vectors += [v for v in named if not words or v.basis == "file" or "" in v.components]
    stated = all(VECTOR_COMPONENT in v.attrs for v in description.variables.values())
    if not (stated or on_the_globe(description.grid)):
        vectors = _tested(description, vectors, sample, search=not words)
    return replace(description, vectors=tuple(v for v in vectors if not words or v.basis != "name"))


def _members(vectors: Iterable[Vector]) -> list[str]:
    return [name for vector in vectors for name in vector.components.values()]


def _tested(
    description: Description, vectors: list[Vector], sample: Sample, search: bool
) -> list[Vector]:
    """One level of each vector is tested, and stands for the others."""
    labels, grid = Labels.of(description), description.grid

    def variables(vector: Vector) -> tuple[str, ...]:
        return tuple(labels[name].channel.variable for name in _members([vector]))

    firsts = list({variables(v): v for v in reversed(vectors)}.values())[::-1]
    tested = _within_budget(sorted(firsts, key=lambda vector: vector.basis != "name"))
    scalars = sorted(set(labels) - set(_members(vectors)), key=list(labels).index)
    names = [*_members(tested), *scalars][:MOST_CHANNELS]
    if not sample.can_hold(len(names)) or not all(len(sample.fields(name)) for name in names):
        return vectors
    fields = np.stack([sample.fields(name) for name in names], 2)
    tests = MirrorTests(fields, grid, names)
    one_sign = {
        n for n in names if not ((sample.fields(n) < 0).any() and (sample.fields(n) > 0).any())
    }
    layout, bases = _choose(tests, tested, one_sign)
    verdicts = dict(zip(map(variables, tested), bases, strict=True))
    vectors = [
        replace(layout.applied(vector, grid), basis=basis)
        for vector in vectors
        if (basis := verdicts.get(variables(vector), vector.basis))
    ]
    if search and all(vector.basis != "name" for vector in vectors):
        unknown = [n for n in names if n in scalars and not labels[n].is_scalar]
        vectors += _unnamed(tests, vectors, unknown, one_sign)
    return vectors


def _within_budget(vectors: list[Vector]) -> list[Vector]:
    chosen: list[Vector] = []
    for vector in vectors:
        doubts = sum(one.basis == "name" for one in (*chosen, vector))
        if len(_members([*chosen, vector])) <= MOST_CHANNELS and doubts <= _MOST_DOUBTS:
            chosen.append(vector)
    return chosen


def _choose(
    tests: MirrorTests, vectors: list[Vector], one_sign: set[str]
) -> tuple[_Layout, list[str | None]]:
    """The layout that fits, and each vector's basis: None for scalars, "name" if still in doubt."""
    grid, layouts = tests.grid, _LAYOUTS[: {1: 1, 2: 4, 3: 2}[tests.grid.rank]]

    def vectors_of(reading: _Reading) -> list[Vector]:
        return [reading.layout.applied(v, grid) for v in compress(vectors, reading.kept)]

    # A field of one sign, such as a depth, is no pseudo-scalar.
    impossible = [v.basis == "name" and v.components.get("") in one_sign for v in vectors]
    choices = [(True, False) if v.basis == "name" else (True,) for v in vectors]
    choices = [(False,) if no else both for no, both in zip(impossible, choices, strict=True)]
    readings = [_Reading(layout, kept) for layout in layouts for kept in product(*choices)]
    left = [readings[i] for i in _not_ruled_out(tests, list(map(vectors_of, readings)))]
    balanced = _balanced(tests, vectors, left)
    left = balanced or left
    best = left[0]
    # To overrule the names, a reading must fit well, and not only better.
    fits = tests.misfits(vectors_of(best)).max() < _MARGIN
    one_layout = len({reading.layout.transposed for reading in left}) == 1
    shown = one_layout and (fits or bool(balanced))
    as_named = not any(best.layout) and has_directions(grid)
    bases: list[str | None] = []
    for i, vector in enumerate(vectors):
        kept, placed = {reading.kept[i] for reading in left}, as_named or "" in vector.components
        if kept == {False} and (fits or impossible[i]):
            bases.append(None)
        elif vector.basis == "option" or (vector.basis == "file" and placed):
            bases.append(vector.basis)
        else:
            bases.append("data" if kept == {True} and (placed or shown) else "name")
    return best.layout if shown else _Layout(), bases


def _balanced(
    tests: MirrorTests, vectors: list[Vector], readings: list[_Reading]
) -> list[_Reading]:
    """The readings in which some vector has no divergence or, as it is named, no curl."""
    # A gradient that is read at a right angle has no divergence either, so the order matters.
    checks = [(_LAYOUTS[0], True), *((layout, False) for layout in _LAYOUTS)]
    found: list[_Reading] = []
    for (i, vector), (layout, curl) in product(enumerate(vectors), checks):
        agreeing = [one for one in found or readings if one.layout == layout and one.kept[i]]
        if agreeing and tests.is_balanced(layout.applied(vector, tests.grid), curl):
            found = agreeing
    return found


def _unnamed(
    tests: MirrorTests, known: list[Vector], names: list[str], one_sign: set[str]
) -> list[Vector]:
    """A vector or a pseudo-scalar among the channels `names`, whose labels suggest none."""
    plane = sorted(axis_directions(tests.grid))
    along = plane[0] if len(plane) == 1 else ""
    options = [Vector({along: n}, "data", axial=not along) for n in names if n not in one_sign]
    if len(plane) > 1 and len(names) <= _MOST_SEARCHED:
        groups = permutations(names, len(plane))
        options += [Vector(dict(zip(plane, group, strict=True)), "data") for group in groups]
    if tests.misfits(known).max() < _MARGIN:
        options = [vector for vector in options if tests.is_balanced(vector)]
    fitting = _not_ruled_out(tests, [known, *([*known, vector] for vector in options)])
    left = [options[i - 1] for i in fitting if i]
    if balanced := [vector for vector in left if tests.is_balanced(vector)]:
        left = balanced
    elif 0 in fitting:
        return []
    best = min(left, key=lambda vector: tests.misfits([*known, vector]).sum())
    certain = len(left) == 1 and tests.misfits([*known, best]).max() < _MARGIN
    return [best if certain else replace(best, basis="name")]


def _not_ruled_out(tests: MirrorTests, readings: list[list[Vector]]) -> list[int]:
    """A reading is out if another fits some target far better, and no target much worse."""
    if len(readings) == 1:
        return [0]
    misfits = np.array([tests.misfits(vectors) for vectors in readings])
    worse = (misfits[:, None] - misfits[None]).max(-1)
    left = np.flatnonzero(~(worse > _MARGIN + 2 * worse.T).any(1))
    return left.tolist() or list(range(len(readings)))
