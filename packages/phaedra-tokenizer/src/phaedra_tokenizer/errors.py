"""What the tokenizer raises and warns."""


class TokenizerError(ValueError):
    """Input that the tokenizer refuses. The message gives the cause and the remedy."""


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
