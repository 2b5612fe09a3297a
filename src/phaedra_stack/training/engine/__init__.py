"""The training loop on `transformers.Trainer`, with its checkpoints and optimisers."""
