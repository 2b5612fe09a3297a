"""A saved surrogate: its folder, what it knows of its data, and how older formats are read."""
