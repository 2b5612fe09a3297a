"""Runs a codec on fields as users have them: any size, units, holes and number."""
