"""What the stack raises when it refuses a request."""


class UsageError(ValueError):
    """A request that cannot be met. The message gives the cause and the remedy."""
