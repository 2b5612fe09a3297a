"""The prior: the linear part of a step, which ridge regression finds before any training."""
