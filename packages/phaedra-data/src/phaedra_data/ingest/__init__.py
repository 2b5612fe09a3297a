"""From files to a `Source`. Each step returns a new value, and none changes its input."""
