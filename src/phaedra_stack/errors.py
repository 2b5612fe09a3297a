"""What the stack raises when it refuses a request."""

from phaedra_data.core.errors import Advice


class UsageError(Advice, ValueError):
    """A request that cannot be met. The message gives the cause and the remedy."""
