"""Scores of reconstructions and forecasts, and the page that shows them."""
