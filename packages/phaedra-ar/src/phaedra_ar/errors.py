"""What the surrogate raises."""

from phaedra_tokenizer.errors import PhaedraError


class SurrogateError(PhaedraError):
    """Input that the surrogate refuses. The message gives the cause and the remedy."""
