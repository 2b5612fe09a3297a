"""The vectors that attributes and names declare, and those that names only suggest."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from phaedra_data.core.description import POSITIONAL_NAME, Channel, Description, Vector
from phaedra_data.core.mirrors import axis_directions
from phaedra_data.core.names import VECTOR_NAME
from phaedra_data.core.units import unit_conversion

# The attribute by which a variable says that it is a vector's "x", "y" or "z" component, or "none".
VECTOR_COMPONENT = "vector_component"
_COMPASS = {
    **dict.fromkeys(("eastward", "east", "zonal"), "x"),
    **dict.fromkeys(("northward", "north", "meridional"), "y"),
    **dict.fromkeys(("upward", "vertical"), "z"),
}
_IN_STANDARD_NAME = re.compile(r"(?<![a-z])(eastward|northward|upward|[xyz])(?![a-z])")
# Each pattern's group tells a direction, by the table beside it.
_IN_NAMES: list[tuple[str, Mapping[str, str]]] = [
    (f"({'|'.join(_COMPASS)})", _COMPASS),
    ("([xyz])", {d: d for d in "xyz"}),
    ("([uvw])", dict(zip("uvw", "xyz", strict=True))),
    (r"(?:vel\w*|mom\w*|\b[uvbm]x?|bcc)_?([123])\b", dict(zip("123", "xyz", strict=True))),
    (rf"{VECTOR_NAME.pattern}[@_]([012])\b", dict(zip("012", "xyz", strict=True))),
]
_TENSOR = re.compile(r"(.*?)([xyz]{2})(@.*)?", re.IGNORECASE)
# Names that leave no doubt. A lone one counts too.
_PLAIN = re.compile(
    r"[uvbmfj]_?[xyz]|(vel(ocity)?|mom(entum)?|[vbm]x|bcc)_?[xyz123]"
    r"|[uvw]_?(vel|wind|mom|comp)\w*"
    rf"|{VECTOR_NAME.pattern}[_@-][xyz]|[xyz][_-]{VECTOR_NAME.pattern}"
    rf"|({'|'.join(_COMPASS)}){VECTOR_NAME.pattern}",
    re.IGNORECASE,
)
_ON_A_LINE = re.compile(r"(h|rho)?[_*]?[uv]|q|m|vel(ocity)?|mom(entum)?|discharge", re.I)
_ROTATION = re.compile(r"vort|stream_?\s?func|curl", re.IGNORECASE)
_SIZE = re.compile(r"magnitude|norm|square|abs(?!olute)|speed", re.IGNORECASE)
_MAYBE_ROTATION = re.compile(r"zeta|psi|omega(_?[xyz])?|vo|stream", re.IGNORECASE)
_MAGNETIC = re.compile(r"B_?[xyz123]|Bx[123]|Bcc[123]|(?i:.*magnetic.*)")


@dataclass(frozen=True)
class Labels:
    """What a file says of one channel."""

    channel: Channel
    attrs: Mapping[str, Any]

    @classmethod
    def of(cls, description: Description) -> dict[str, "Labels"]:
        variables = description.variables
        return {c.name: cls(c, variables[c.variable].attrs) for c in description.channels}

    def text(self, key: str) -> str:
        return str(self.attrs.get(key, "")).strip().lower()

    @property
    def leaf(self) -> str:
        """The name without its group and its levels."""
        name = self.channel.name.removesuffix("/data").rpartition("/")[2]
        return re.sub(r"@(?![xyz](@|$))[^@]*", "", name)

    @property
    def words(self) -> str:
        return " ".join([self.leaf, self.text("standard_name"), self.text("long_name")])

    @property
    def direction(self) -> str | None:
        """The one that the attributes state."""
        if (stated := self.text(VECTOR_COMPONENT)) in ("x", "y", "z"):
            return stated
        found = _IN_STANDARD_NAME.findall(self.text("standard_name"))
        return _COMPASS.get(found[0], found[0]) if len(found) == 1 else None

    @property
    def is_scalar(self) -> bool:
        """True where the attributes say so."""
        standard = self.text("standard_name")
        directed = self.direction or VECTOR_NAME.match(standard) or _ROTATION.search(standard)
        return self.text(VECTOR_COMPONENT) == "none" or ("_" in standard and not directed)

    @property
    def is_component(self) -> bool:
        """True where the attributes or a plain name say that it is some vector's."""
        described = VECTOR_NAME.match(self.text("long_name")) or self.has_units("m/s")
        lettered = re.match(r"[uvw](?![a-z])", self.leaf, re.IGNORECASE) and described
        declared = self.direction or POSITIONAL_NAME in self.attrs
        return bool(declared or lettered or _PLAIN.fullmatch(self.leaf))

    @property
    def is_axial(self) -> bool:
        rotation = _ROTATION.search(self.words) or _MAYBE_ROTATION.fullmatch(self.leaf)
        return bool(rotation or _MAGNETIC.fullmatch(self.leaf) or "magnetic" in self.words)

    def has_units(self, units: str) -> bool:
        stated = self.attrs.get("units", "")
        # Only units that are not stated convert to everything.
        return bool(unit_conversion(stated, units) and not unit_conversion(stated, "mol K"))


def named_vectors(description: Description) -> list[Vector]:
    """Their basis is "file" where there is no doubt, and else "name"."""
    free = {name: one for name, one in Labels.of(description).items() if not one.is_scalar}
    plane, found = sorted(axis_directions(description.grid)), []
    for finder in (_tensors, _by_names, _by_attributes, _single):
        for vector in list(finder(free, plane)):
            if all(name in free for name in vector.components.values()):
                found.append(vector)
                for name in vector.components.values():
                    del free[name]
    return [v for v in found if v.axial or set("".join(v.components)) & set(plane)]


def _tensors(free: Mapping[str, Labels], plane: list[str]) -> Iterator[Vector]:
    groups: dict[object, dict[str, str]] = defaultdict(dict)
    for name in free:
        if match := _TENSOR.fullmatch(name):
            groups[match[1], match[3]][match[2].lower()] = name
    yield from (Vector(group, "file") for group in groups.values() if len(group) > 1)


def _by_names(free: Mapping[str, Labels], plane: list[str]) -> Iterator[Vector]:
    """Channels whose names differ only in a direction, such as hu and hv."""
    groups: dict[object, dict[str, str]] = defaultdict(dict)
    for pattern, table in _IN_NAMES:
        for name in free:
            for match in re.finditer(pattern, name, re.IGNORECASE):
                rest = pattern, name[: match.start(1)], name[match.end(1) :]
                groups[rest][free[name].direction or table[match[1].lower()]] = name
    for group in (group for group in groups.values() if len(group) > 1):
        members = [free[name] for name in group.values()]
        certain = all(member.is_component for member in members)
        if not certain and len(group) == len(plane):
            group = dict(zip(plane, (group[d] for d in sorted(group)), strict=True))
        yield Vector(group, "file" if certain else "name", members[0].is_axial)


def _by_attributes(free: Mapping[str, Labels], plane: list[str]) -> Iterator[Vector]:
    """Channels whose standard names differ only in a direction."""
    groups: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, labels in free.items():
        if labels.direction:
            rest = _IN_STANDARD_NAME.sub("", labels.text("standard_name"))
            groups[rest, *labels.channel.index.values()][labels.direction].append(name)
    for group in groups.values():
        count = max(map(len, group.values()))
        for i in range(count):
            chosen = {along: names[i] for along, names in group.items() if i < len(names)}
            basis = "file" if count == 1 or len(group) == 1 else "name"
            yield Vector(chosen, basis, any(free[name].is_axial for name in chosen.values()))


def _single(free: Mapping[str, Labels], plane: list[str]) -> Iterator[Vector]:
    """Pseudo-scalars, a line's vectors, and a component whose partners were left out."""
    for name, labels in free.items():
        leaf = labels.leaf.lower()
        along = _direction_in(leaf) if labels.is_component else None
        if _SIZE.search(labels.words):
            continue
        if len(plane) == 2 and labels.is_axial and not along:
            if basis := _basis_of_a_rotation(labels):
                yield Vector({"": name}, basis, axial=True)
        elif along:
            # A lone v in m/s may as well be a speed of sound.
            yield Vector({along: name}, "file" if len(leaf) > 1 else "name", labels.is_axial)
        elif len(plane) == 1 and _ON_A_LINE.fullmatch(leaf):
            yield Vector({plane[0]: name}, "file" if VECTOR_NAME.match(leaf) else "name")


def _direction_in(leaf: str) -> str | None:
    if word := re.match("|".join(_COMPASS), leaf):
        return _COMPASS[word[0]]
    places = r"([uvw])(?:\d*|_?(?:vel|wind|mom|comp).*)|([xyz])[_-].*|.*([xyz123])"
    letter = re.fullmatch(places, leaf)
    return letter and "xyz"["xyzuvw123".index("".join(letter.groups(""))) % 3]


def _basis_of_a_rotation(labels: Labels) -> str | None:
    """Sea level is called zeta too, and the vertical wind omega."""
    if _ROTATION.search(labels.words) or labels.has_units("1/s"):
        return "file"
    other = any(map(labels.has_units, ("m", "Pa/s", "K", "V")))
    return None if other or not _MAYBE_ROTATION.fullmatch(labels.leaf) else "name"
