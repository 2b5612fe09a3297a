"""What the tokenizer raises and warns."""


class TokenizerError(ValueError):
    """Input that the tokenizer refuses. The message gives the cause and the remedy."""


class HubError(TokenizerError):
    """A request to the Hub failed. A `TokenizerError` only because programs catch it as one."""


class LicenceError(TokenizerError):
    """A licence that the weights or the data forbid. A `TokenizerError` for the same reason."""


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
