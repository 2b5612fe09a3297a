"""What the surrogate raises."""


class SurrogateError(ValueError):
    """Input that the surrogate refuses. The message gives the cause and the remedy."""
