"""Chooses the grid that meshes and other grids are read on, and describes them there."""
