"""From one file to its description."""
