"""Publishes whatever a command wrote."""
