"""What the data package raises and warns."""


class DataError(ValueError):
    """Data that is refused. The message gives the cause and the remedy."""


class DataWarning(UserWarning):
    """Data that is read, but probably not what its owner expects."""
