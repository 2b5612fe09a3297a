"""One class that catches the refusals of all four packages."""

from phaedra_ar.errors import SurrogateError
from phaedra_data import DataError
from phaedra_stack.errors import UsageError
from phaedra_tokenizer.errors import TokenizerError


class PhaedraError(Exception):
    """The base of `DataError`, `TokenizerError`, `SurrogateError` and `UsageError`."""


# The libraries install alone, so they cannot share a base class, and `except` heeds no ABC.
for _error in (DataError, TokenizerError, SurrogateError, UsageError):
    _error.__bases__ += (PhaedraError,)
