"""The vocabulary of every other folder: descriptions, grids, axes, times, units and errors."""
