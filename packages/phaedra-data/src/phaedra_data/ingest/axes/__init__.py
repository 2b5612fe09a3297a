"""Names for axes that have none, and each axis's part in a field."""
