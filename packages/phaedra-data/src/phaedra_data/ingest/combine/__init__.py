"""From many described files to one source."""
