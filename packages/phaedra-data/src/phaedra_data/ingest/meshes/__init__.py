"""Reads unstructured meshes: engineering solvers' files, and lists of latitudes and longitudes."""
