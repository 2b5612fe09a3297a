"""The part of the data that the options keep."""
