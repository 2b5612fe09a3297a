"""The network that reads ids and predicts the next ones."""
