"""What the stack raises when it refuses a request."""

from phaedra_data.core.errors import Advice
from phaedra_data.core.errors import PhaedraError as PhaedraError


class UsageError(Advice, PhaedraError):
    """A request that cannot be met. The message gives the cause and the remedy."""
