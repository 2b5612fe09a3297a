"""What a model is told besides the fields: parameters, clocks, statistics and the lead time."""
