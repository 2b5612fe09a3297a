"""What the tokenizer raises and warns."""

try:
    from phaedra_data.core.errors import PhaedraError
except ModuleNotFoundError:
    # Installed by itself, this package has no other errors to share a base with.
    PhaedraError = ValueError  # type: ignore[assignment, misc]


class TokenizerError(PhaedraError):
    """Input that the tokenizer refuses. The message gives the cause and the remedy."""


class HubError(TokenizerError):
    """A request to the Hub failed."""


class LicenceError(TokenizerError):
    """A licence that the weights or the data forbid."""


class OutOfRangeWarning(UserWarning):
    """`count` patches lie beyond what the amplitude tokens can hold."""

    def __init__(self, count: int, limit: float) -> None:
        super().__init__(count, limit)
        self.count, self.limit = count, limit

    def __str__(self) -> str:
        return (
            f"{self.count} patches lie more than {self.limit:.0f} standard deviations from the "
            "mean, and are clipped. Pass a larger std, or encode the logarithm."
        )
