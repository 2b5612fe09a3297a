"""Where a model or a store came from, and the licences that this allows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from phaedra_tokenizer.errors import LicenceError
from phaedra_tokenizer.sharing.privacy import file_name, public_text

NON_COMMERCIAL_LICENCE = "cc-by-nc-4.0"


def is_hub_id(name: str | Path) -> bool:
    return isinstance(name, str) and name.count("/") == 1 and name[0] not in "./~"


@dataclass
class Provenance:
    """What a card shows. Paths and e-mail addresses are removed from it.

    Attributes:
        base: The name of the model that training started from.
        non_commercial: The weights and data behind it that forbid commercial use.
        notices: Any other terms that the data states.
        variables: A table's rows: each variable with its statistics and scores.
    """

    base: str | None = None
    non_commercial: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    variables: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.base and not is_hub_id(self.base):
            self.base = file_name(self.base)
        self.non_commercial = [public_text(text) for text in self.non_commercial]
        self.notices = [public_text(text) for text in self.notices]
        self.variables = [
            row | {"data": public_text(str(row["data"]))} if "data" in row else row
            for row in self.variables
        ]

    def inherited(self, name: str | Path | None) -> "Provenance":
        """Of a model that is trained on from this one. A folder's place is not passed on."""
        base = Path(name).absolute().name if name and Path(name).exists() else name
        return Provenance(str(base) if base else None).joined(self)

    def joined(self, other: "Provenance") -> "Provenance":
        """With the terms of `other` as well."""
        return Provenance(
            self.base,
            sorted({*self.non_commercial, *other.non_commercial}),
            sorted({*self.notices, *other.notices}),
            list(self.variables),
        )

    def licence(self, wanted: str | None, default: str) -> str:
        wanted = wanted and "-".join(wanted.lower().split())
        if not self.non_commercial:
            return wanted or default
        if wanted and "nc" not in wanted.split("-"):
            raise LicenceError(
                f"The licence {wanted} allows commercial use, which is forbidden by: "
                f"{'; '.join(self.non_commercial)}. Use {NON_COMMERCIAL_LICENCE}."
            )
        return wanted or NON_COMMERCIAL_LICENCE
