"""Which channels are vectors: by the option, by names and attributes, and by tests on the data."""
