"""A trained surrogate, what it knows of its data, and its forecasts."""
