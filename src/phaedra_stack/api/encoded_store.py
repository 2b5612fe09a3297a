"""What `encode` returns."""

from pathlib import Path

from phaedra_data.metrics import Averages
from phaedra_stack.stores.store import TokenStore
from phaedra_tokenizer import PhaedraTokenizer


class EncodedStore(TokenStore):
    """A store with the `errors` of its decoded fields, in percent and by variable."""

    def __init__(
        self, path: str | Path, tokenizer: str | Path | PhaedraTokenizer | None, errors: Averages
    ) -> None:
        super().__init__(Path(path).expanduser(), tokenizer)
        self.errors = errors.to_xarray()
