"""Sparse maps between the points that a file has and the even grid that its fields are read on."""
