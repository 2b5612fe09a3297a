"""The stages of a surrogate's training, which `training.pipeline` runs in order."""
